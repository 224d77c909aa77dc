"""What each lesson's prose says about a cell's output. Timings are never among these.

Each claim is: a piece of the cell's code, what the text says, and a pattern or a function that
the output must satisfy. A library release that makes a lesson untrue fails here.
"""

import re


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern, text)]


def one_accuracy(text):
    accuracies = numbers(r"accuracy ([\d.]+)%", text)
    return len(accuracies) == 7 and min(accuracies) > 55 and max(accuracies) - min(accuracies) < 0.2


def one_model(text):
    sums = re.findall(r"sum of weights (\S+)", text)
    learnt = min(numbers(r"accuracy ([\d.]+)%", text)) > 65
    return len(sums) == 2 and sums[0] == sums[1] and learnt and "on 2000 of 2000" in text


def accurate(text):
    return min(numbers(r"accuracy ([\d.]+)% on 56 ", text), default=0) >= 85


def shrinks(pattern, factor):
    return lambda text: (found := numbers(pattern, text))[-1] < found[0] / factor


CLAIMS = {
    "00": [
        ("default_collate([", "samples are stacked", r"\[4, 3, 64, 64\]"),
        ("batch sizes in one epoch", "the last batch holds one", r"32, 1\]"),
    ],
    "01": [
        ("total_allocated_bytes", "mapping reserves nothing", r"reserved 0\.0 MB.*reserved 5\.2"),
        ("stored = undecoded[0]", "the table holds a PNG file", r"x89PNG"),
        ("picked.data.num_rows", "select shares the table", r"8 rows on show.*10,000"),
        ("the whole table", "a folder is stored as paths", r"bytes: None.*0\.0\d MB"),
        ("guessed = load_dataset", "only the trains are left", r"2 rows of \['image'\].*OSError"),
        ("checked = feedlab.load", "load keeps the classes", r"5 rows of \['bus', 'car', 'train'\].*train/2\.jpg"),
        ("class_folder", "the stream starts with 83 galaxies", r"83 files in train.galaxy"),
    ],
    "02": [
        ("expected = processor(", "one picture makes a batch", r"\[1, 3, 224, 224\]"),
        ("normalised - expected", "the steps by hand match", r": 0\.00000\d"),
        ('mapped.remove_columns("img")', "batches get a stray axis", r"\[8, 1, 3, 224, 224\]"),
        ("on_the_fly = ", "Swin takes the batch", r"\[8, 3, 224, 224\].*\[8, 1000\]"),
        ("ours = model(", "the logits agree", r": 0\.00\d"),
        ("twice = processor(", "the picture collapses", r"from -2\.12 to -2\.10"),
        ("variation = ", "the pictures look alike", shrinks(r"varies by ([\d.]+)", 2)),
    ],
    "03": [
        ("as stored:", "only resampled speech is read", r"stored: '(?!ALL).*'ALL CIRCUITS ARE BUSY"),
        ("resampling = ", "`Audio` resamples or needs FFmpeg", r"16000 Hz.*CIRCUITS|no FFmpeg"),
        ("ours = (at_16k", "the extractor only standardises", r"ours: 0\.00000"),
        ("stereo = ", "stereo is taken for a batch", r"→ 2 clips.*→ 28822 clips"),
        ("no format:", "lists collate badly", r"list of 16,000.*\[32, 16000\]"),
        ("for masked in", "the mask does harm", r"is False.*False.*BUSY NOW.*True  '(?!ALL CIRC)"),
        ("def full_log_mel", "the shortcut changes nothing", r"difference: 0\.000"),
        ("long_clip = ", "Whisper drops the end", r"identical: True"),
    ],
    "04": [
        ("matrices, matrix_seconds", "the first map makes an Array2D", r"^Array2D"),
        ("squeezed, squeeze_seconds", "the second map makes a flat list", r"^List\(Value"),
        ("still_2d, _", "this one stays an Array2D", r"^Array2D"),
        ("ladder, models = ", "every rung reaches the same accuracy", one_accuracy),
        ("recipe_loader = ", "the recipe learns as the rungs do", r": 6\d\.\d%"),
        ("guessed = ", "map guesses nested lists", r"List\(List\(List.*Array3D"),
        ("read as", "the torch format widens bytes", r"as torch\.int64.*torch\.uint8"),
        ("again = ", "tensors turn back into images", r"^Image.*ImageFile"),
    ],
    "05": [
        ("floats = photos.map(attempt", "the cache would take 17 GB", r"100\.8 MB.*17\.3 GB"),
        ("stored for each row", "Arrow adds a third", r"786,432.*1,049,604"),
        ("floats = photos.map(edited", "the first file stays", r"100\.8 MB.*100\.8 MB"),
        ("forecast(photos", "the forecast agrees", r"about 17\.3 GB"),
        ("all the same pixels", "the remedies agree", r"True"),
        ("of the attempt's space", "the best takes a fifth", r"takes 19%"),
        ("def fingerprint(", "an unused setting matters", r"(cache-\w+).*\1.*0\.01} (?!\1)cache"),
        ("before the edit", "the edit goes unnoticed", r"old.*old"),
        ("inspect.getsource", "the source mends that", r"edited"),
        ("keras_step(small", "Keras takes a step", r"\(16, 256, 256, 3\): loss \d|Skipped"),
        ("cleanup_cache_files()", "one file is kept", r"kept:\n[^\n]+ 19\.2 MB\n$"),
        ("left on disk", "nothing is left", r": 0 files"),
    ],
    "06": [
        ("collate_fn=chatty", "fetching is on demand", r"collate \[0, 1\]\s+train on.*sample 2"),
        ("exact, drafted = ", "draft changes little", r": [01]\.\d on average"),
        ("pickle.dumps(Chatty", "a fresh Python lacks the class", r"AttributeError.*Chatty"),
        ("rolling = ", "a generator of one's own repeats", r"(generator': \[[\d, ]+\])(, 'np[^\n]+).*\1(?!\2)"),
        ("grew by", "only the list is copied", r"by \d\d+ MB.*by \d MB|do not fork"),
    ],
    "07": [
        ("few.set_transform", "transforms run on the CPU", r"process (\d+),.*=0: \['cpu, process \1'\].*: \['cpu, process (?!\1')"),
        ("def same(", "a seed fixes the run, not the epoch", r"True.*False.*True"),
        ("constant = ", "the model learns", shrinks(r"error ([\d.]+)", 1.5)),
    ],
    "08": [
        ('scratch / "who.py"', "batches are dealt in turn", r"0 \| 16 samples: \[\[0, 1, 2, 3\], \[8,"),
        ('scratch / "who.py"', "the tail is filled", r"\[8, 9, 0, 1\].*\[2, 3, 4, 5\]"),
        ('scratch / "evaluate.py"', "one way is right", r"87\.5%.*87\.5%.*80\.0%"),
        ("distributed_sampler=True", "half is lost", r"Never seen: \[(\d+, ){7}\d+\]"),
        ("SOURCE, nproc_per_node=2", "the ranks train one model", one_model),
        ("nnodes=2", "the nodes train one model", one_model),
        ('scratch / "streams.py"', "both ways lose half", r"(both +\[\[[\d, ]+\]\].*){2}"),
        ('scratch / "streams.py"', "only rank 0 maps", r"0 \| I ran the map(?!.*I ran)"),
    ],
    "09": [
        ("length_checksum = struct", "the payload shows its JPEG", r"image/id.*JFIF"),
        ("length intact", "the checksums agree", r"True.*True"),
        ("damaged[", "one bit is noticed", r"record 1: the checksum"),
        ("longer.write_bytes", "an old index is noticed", r"record 225: the index"),
        ("first_pipeline().run", "shapes differ in a batch", r"512, 512, 3.*256, 256, 3|Skipped"),
        ("dali_batch = next", "the batch has one shape", r"12, 3, 224, 224.*12, 2, 4|Skipped"),
        ("records = Records(", "both pipelines agree", r"by 0\.0[012]|^$"),
        ('report_epochs("defaults"', "only the recipe misses nothing", r"256 del.* [1-9]\d* missed.*(training[^\n]* 0 missed.*){2}(225 delivered, 0 repeats, 0 missed.*){2}|Skipped"),
        ("del record[", "DALI ignores defaults", r"labels: \[(?!-1, -1, -1, -1)|Skipped"),
    ],
    "10": [
        ("from noise import", "workers repeat their noise", r"0 workers: 192 different.*2 workers: 32 different"),
        ("from stream import", "each worker reads it all", r"0 workers: 8 b.*2 workers: 16 b"),
        ("def patient_8", "epochs are four times as short", r"8 steps.*2 steps"),
        ("diagnose(ward[1])", "the first patient is rescaled twice", r"1 fault.*rescaled-twice"),
        ("{**ward", "diagnose agrees on every patient", r"1: rescaled-twice\s+2: collapsed\s+3: not-finite\s+4: sampling-rate\s+5: shared-augmentation\s+6: repeated-across-workers[\w, -]*\s+7: samples-per-worker\s+8: sharded-twice\s+healthy: no fault"),
        ("diagnose(last_patient)", "wrong labels go unnoticed", r"No fault found"),
        ("examine(ward[3])", "one sample is not finite", r"1 sample\(s\) not finite"),
        ("from draws import", "NumPy is reseeded", r"16 different"),
        ("num_shards=4", "a stream is shared out", r"\[0, 1, 2, 3, 4, 5, 6, 7\]"),
        ("tags[0x0112]", "datasets obeys EXIF", r"\(40, 20\).*\(20, 40\)"),
        ("ViTImageProcessorPil()", "only one backend fails on grey", r"\[1, 3, 224, 224\].*ValueError"),
    ],
    "11": [
        ("before = diagnose(", "the plain loader is healthy", r"No fault found"),
        ("plans = {", "inputs take far more room", r"inputs +1\d\d\.\d MB.*embeddings +0\.\d MB"),
        ("drift = ", "the two heads are alike", r"at most 0\.00\d+, and 56 of 56"),
        ("final, everything =", "the model has learnt", accurate),
        ("data.save_to_disk", "the script learns as well", accurate),
        ("fine_tune(remove_unused_columns=False)", "Trainer trains", r"train_loss"),
    ],
}  # fmt: skip


def broken(lesson, code, output):
    """The first claim about this cell that its output contradicts."""
    for piece, claim, test in CLAIMS.get(lesson, []):
        if piece in code and not (
            test(output) if callable(test) else re.search(test, output, re.S)
        ):
            return claim
    return None
