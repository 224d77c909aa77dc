# %% [markdown]
# # 18 · Can I do it alone?
#
# Every exercise so far has said what is wrong, and where. This one does not. You inherit a training
# pipeline from a colleague who has left. It runs with no error, its data is wrong in a few ways, and
# it is slow. Make it right, and then make it cheap.
#
# **About 90 minutes.** It draws on lessons 00 to 07, 10 and 14. There are no hints, and there is no
# solved notebook.
#
# Put your own name in `SEED`. It decides whether you get images or audio, and which mistakes, so your
# neighbour's will differ. In a graded course, use the student id that your teacher gave you.

# %%
import tempfile
from pathlib import Path

import feedlab

SEED = "your name"
lab = feedlab.setup()

# %% [markdown]
# ## The brief
#
# This is what the pipeline should deliver. Where the code and the brief disagree, the brief is right.

# %%
mine = feedlab.challenge(SEED, lab.scratch)
mine

# %% [markdown]
# The job is stopped after every epoch, and started again, as a pre-empted job would be:
#
# ```text
# for each epoch:   import pipeline                             afresh: its variables are gone
#                   for batch in make_loader(address, folder, epoch):     `folder` lasts
#                       inputs, labels = to_model(batch)        this part would run on the GPU
#                       train on them
# ```
#
# `address` is lesson 14's server, 30 ms away. `folder` is a `Path` that is empty at first. It is the only
# place where you may keep anything from one epoch to the next.
#
# ## The pipeline
#
# Run the next cell once. It replaces itself with the pipeline's source. (If your notebook does not do
# that, paste in what it prints.) From then on, edit that cell and run it. You may rewrite all of it, as
# long as `make_loader` and `to_model` stay.

# %% tags=["answer"]
mine.start()

# %% [markdown]
# ## Look at it
#
# This cell is yours to change. `mine.address` serves data to practise on. Every tool of the course is
# allowed. `diagnose` finds some of the mistakes, and others need thought.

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
# **First the data must be right.** That is judged from what `to_model` returns, and nothing else. You are
# told the symptom, and not the cure. One symptom can hide another.
#
# Then four counts make your mark. They depend on your code, and not on your machine's speed.
#
# | Count | What it is |
# |---|---|
# | requests | all that the server was asked, in the three epochs |
# | bytes fetched | all that it sent |
# | bytes stored | the most that `folder` held after an epoch |
# | bytes in the batches | all that the loader handed to `to_model`, which would be copied to the GPU |
#
# Each is shown between its start and the best that our own solution reaches. Your mark is the mean share
# of those four distances that you have closed, on a log scale, where each halving counts the same. The
# time is shown too, and is never marked. You can make it ten times shorter.

# %% tags=["score"]
mine.score()

# %% [markdown]
# ## When you have finished
#
# Write down, for each mistake, how you would have noticed it with no judge to tell you. Those are the
# tests to put in your own project.
#
# For another round, change `SEED`, restart the kernel, and put `mine.start()` back in the pipeline's cell.
