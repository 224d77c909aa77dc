# %% [markdown]
# # 18 · Can I do it alone?
#
# Every exercise so far has said what is wrong, and where. This one does not. You take over a
# training pipeline from a colleague who has left. It runs with no error, but it has a few bugs that
# make its data wrong, and it is slow. First make it correct, and then make it efficient.
#
# **About 90 minutes.** It builds on lessons 00 to 07, 10 and 14. There are no hints, and there is no
# solved notebook.
#
# Put your own name in `SEED`. The seed decides whether you get images or audio, and which bugs, so
# other people's pipelines will differ from yours. In a graded course, use the student id that your
# teacher gave you.

# %%
import tempfile
from pathlib import Path

import feedlab

SEED = "your name"
lab = feedlab.setup()

# %% [markdown]
# ## The brief
#
# The **brief** is the specification of what the pipeline should deliver. Where the code and the
# brief disagree, the brief is right.

# %%
mine = feedlab.challenge(SEED, lab.scratch)
mine

# %% [markdown]
# The job is stopped after every epoch, and started again, as a pre-empted job would be:
#
# ```text
# for each epoch:   import pipeline                             again: its variables are gone
#                   for batch in make_loader(address, folder, epoch):     `folder` is kept
#                       inputs, labels = to_model(batch)        this part would run on the GPU
#                       train on them
# ```
#
# `address` is the URL of a server like lesson 14's, with a latency of 30 ms. `folder` is a `Path`
# to a folder that is empty at first. It is the only place where you may keep anything from one
# epoch to the next.
#
# ## The pipeline
#
# Run the next cell once. It replaces itself with the pipeline's source code. (If your notebook does
# not do that, paste in what the cell prints.) After that, edit the cell and run it. You may rewrite
# all of the code, as long as you keep the functions `make_loader` and `to_model`.

# %% tags=["answer"]
mine.start()

# %% [markdown]
# ## Inspect the pipeline
#
# Change the next cell as you like. `mine.address` serves data to practise on. You may use every
# tool of the course. `diagnose` finds some of the bugs, and you must find the others yourself.

# %%
import pipeline

loader = pipeline.make_loader(mine.address, Path(tempfile.mkdtemp(dir=lab.scratch)), 0)
inputs, labels = pipeline.to_model(next(iter(loader)))
print(f"{tuple(inputs.shape)}, from {inputs.min():.3g} to {inputs.max():.3g}")
print(labels)

# %% [markdown]
# ## The score
#
# Scoring runs three epochs on other files of the same kind, which you have not seen.
#
# **First the data must be right.** The scorer judges that only from what `to_model` returns. It
# tells you the symptom of a bug, but not the fix. One symptom can hide another. It allows small
# differences in the values, such as those from another interpolation or resampling filter.
#
# Right data earns 40% of the mark, and four counts decide the rest. They depend on your code, and not
# on your machine's speed.
#
# | Count | What it is |
# |---|---|
# | requests | the number of requests to the server, in the three epochs |
# | bytes fetched | the bytes that the server sent |
# | bytes stored | the largest size of `folder` after an epoch |
# | bytes in the batches | the bytes that the loader passed to `to_model`, which would be copied to the GPU |
#
# Each count is shown on a scale from its starting value to the best value that our own solution
# reaches. The scale is logarithmic, so each halving of a count is worth the same. You earn the
# fraction of the scale that you have covered, averaged over the four counts.
#
# In a graded course, what this cell scored last is what is graded. So run it again after your last
# edit, and save the notebook.
#
# The running time is shown too, but is never marked. You can make it ten times shorter.

# %% tags=["score"]
mine.score()

# %% [markdown]
# ## When you have finished
#
# For each bug, write down a check that would have found it without the scorer. Add those checks to
# your own project as tests.
#
# For another round, change `SEED`, restart the kernel, and put `mine.start()` back in the pipeline's cell.
#
# **Next:** [19 · Why does my GPU still wait?](19_gpu_waits.ipynb)
