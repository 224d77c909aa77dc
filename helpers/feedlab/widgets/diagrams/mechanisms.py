"""A diagram for each mechanism that a lesson then builds in code."""

from feedlab.widgets.diagrams.sketch import sketch
from feedlab.widgets.markup import BLUE, GREEN, GREY, ORANGE, RED
from feedlab.widgets.panel import View


def workers() -> View:
    with sketch(250) as page:
        page.box((10, 80), (110, 70), "sampler\n(main process)")
        page.box((680, 80), (110, 70), "training loop\n(main process)")
        page.text(205, 22, "index queues,\none for each worker")
        page.text(400, 22, "worker processes, each with\nits own copy of the dataset")
        page.text(590, 70, "one result queue\n(shared memory)")
        for worker, (top, colour) in enumerate([(50, BLUE), (130, ORANGE)]):
            page.arrow((120, 115), (160, top + 25))
            queued = "empty" if worker else "batch 4"
            page.box((160, top + 10), (90, 30), queued, colour, dashed=bool(worker))
            page.arrow((250, top + 25), (300, top + 25))
            job = f"worker {worker}\nis making batch {worker + 2}"
            page.box((300, top), (205, 50), job, colour)
            page.arrow((505, top + 25), (545, 115))
        page.box((545, 100), (90, 30), "batch 1", ORANGE)
        page.arrow((635, 115), (680, 115))
        page.text(735, 66, "has batch 0")
        page.axes.plot([735, 735, 65], [150, 208, 208], color=GREY, linewidth=1)
        page.arrow((65, 208), (65, 150), GREY)
        page.text(400, 228, "Two batches per worker are on order. Taking one orders the next.")
        return page.view(
            "The sampler sends each batch's indices to the workers' queues in turn. A worker makes "
            "a whole batch, and puts it in one result queue, from which the training loop takes "
            "the batches in order. Taking one sends out the indices of another."
        )


def chunks() -> View:
    images, side, cell, left = 3, 2, 44, 225
    with sketch(290) as page:
        page.text(10, 30, "a column", ha="left", weight="bold")
        for chunk in range(3):
            corner, colour = (left + chunk * 4 * cell, 14), GREY if chunk else BLUE
            page.box(corner, (4 * cell, 32), f"chunk {chunk}", colour, bold=not chunk)
        page.arrow((left + 2 * cell, 46), (left + 2 * cell, 76))
        page.text(left + 2 * cell + 10, 61, "inside one chunk: three 2 × 2 images", ha="left")
        levels = [
            ("storage", "image", images, "offsets into the rows"),
            ("flatten()", "row", images * side, "offsets into the values"),
        ]
        for level, (call, item, count, meaning) in enumerate(levels):
            top, width = 80 + 76 * level, images * side**2 * cell / count
            page.text(10, top + 15, call, ha="left", family="monospace")
            page.text(10, top + 42, meaning, ha="left", color=RED)
            for number in range(count):
                page.box((left + number * width, top), (width, 30), f"{item} {number}", BLUE)
            for number in range(count + 1):
                page.text(left + number * width, top + 42, str(number * side), color=RED)
        page.text(10, 247, "flatten().flatten()", ha="left", family="monospace")
        page.text(10, 274, "the values, in one buffer", ha="left")
        for number, value in enumerate([0, 9, 7, 3, 8, 8, 2, 0, 5, 1, 4, 6]):
            page.box((left + number * cell, 232), (cell, 30), str(value), GREEN)
        return page.view(
            "An Arrow column is a few chunks. In a chunk, the values of all the images lie in one "
            "buffer. One list of offsets says where each row starts among the values, and another "
            "where each image starts among the rows. Each flatten() removes one level of offsets."
        )


def windows() -> View:
    width, size, chosen, cell, pitch = 6, 4, 2, 40, 42
    with sketch(250) as page:
        page.text(200, 16, "unfold along one axis", weight="bold")
        page.text(10, 52, "pixels in memory", ha="left")
        for column in range(width):
            page.box((140 + column * cell, 36), (cell, 32), "abcdef"[column], GREEN)
        for start in range(width - size + 1):
            top, picked = 88 + start * pitch, start == chosen
            page.text(10, top + 16, f"window {start}", ha="left")
            for column in range(start, start + size):
                corner, letter = (140 + column * cell, top), "abcdef"[column]
                page.box(corner, (cell, 32), letter, BLUE, bold=picked, dashed=not picked)
        page.text(
            200, 228, "Each window is a view of the same memory,\nand starts one pixel later."
        )
        page.text(610, 16, "along both axes, with a window for each image", weight="bold")
        small = 24
        for image, (top, left) in enumerate([(0, chosen), (1, 0)]):
            x, y = 450 + image * 176, 40
            for row in range(width):
                for column in range(width):
                    page.box((x + column * small, y + row * small), (small, small), colour=GREEN)
            corner = x + left * small, y + top * small
            page.box(corner, (size * small, size * small), colour=BLUE, bold=True)
            page.text(x + 3 * small, 197, f"top {top}, left {left}")
        page.text(610, 228, "Indexing copies only the chosen windows.")
        return page.view(
            "A row of six pixels has three windows of four pixels. Each is a view of the same "
            "memory, and starts one pixel later. Along both axes, a top and a left pick one window "
            "for each image, and only those windows are copied."
        )


def ranks() -> View:
    batches, colours = ["0 1", "2 3", "4 5", "6 7"], [BLUE, ORANGE]
    with sketch(250) as page:
        page.text(70, 20, "the epoch's batches\n(sample numbers)")
        for number, samples in enumerate(batches):
            page.box((30, 48 + number * 44), (80, 36), samples, colours[number % 2])
            page.arrow((110, 66 + number * 44), (200, 75 + number % 2 * 114), colours[number % 2])
        for rank, colour in enumerate(colours):
            top = 30 + rank * 114
            page.box((190, top - 10), (410, 92), colour=colour, dashed=True)
            page.text(395, top + 4, f"rank {rank}: a process, with one device", weight="bold")
            shard = f"its shard\n{batches[rank]}, then {batches[rank + 2]}"
            page.box((200, top + 20), (130, 50), shard, colour)
            page.arrow((330, top + 45), (360, top + 45))
            page.box((360, top + 20), (110, 50), "its own copy\nof the model", colour)
            page.arrow((470, top + 45), (500, top + 45))
            page.box((500, top + 20), (90, 50), "gradients", colour)
            page.arrow((590, top + 45), (660, 122 + rank * 20))
        page.box((660, 97), (130, 70), "their average\nupdates both\nmodels", GREEN)
        return page.view(
            "An epoch's batches go to two ranks in turn. Each rank is a process with its own shard "
            "of the data and its own copy of the model. After each step their gradients are "
            "averaged, so both copies get the same update."
        )


def draft() -> View:
    width, height, box, size, scale, bottom = 4000, 3000, 1000, 224, 0.085, 295
    choices = [
        (1, 180, "no draft", "more than we need", ORANGE),
        (4, 485, "draft for the box", "just enough", GREEN),
        (8, 695, "draft for the whole image", "too few: it is enlarged", RED),
    ]
    with sketch(365) as page:
        for factor, centre, title, verdict, colour in choices:
            pixel = scale / factor
            left, top = centre - width * pixel / 2, bottom - height * pixel
            page.box((left, top), (width * pixel, height * pixel), colour=BLUE)
            corner = left + box * pixel, top + box * pixel
            page.box(corner, (box * pixel, box * pixel), colour=colour, bold=True)
            page.text(centre, top - 16, title, weight="bold")
            fraction = f"at 1/{factor}" if factor > 1 else "at full size"
            page.text(centre, 312, f"{fraction}: {width // factor:,} × {height // factor:,}")
            page.text(centre, 331, f"the box has {box // factor:,} × {box // factor:,}")
            page.text(centre, 350, verdict, color=colour, weight="bold")
        page.text(590, 90, "Blue is all that the decoder makes, drawn to scale.")
        page.text(590, 112, f"The box is then resized to {size} × {size}.")
        return page.view(
            "A photograph of 4,000 by 3,000 pixels has a box of 1,000 by 1,000. Decoded at a "
            "quarter of its size, the box has 250 pixels each way, which is just enough for 224. "
            "At an eighth it has 125, and must be enlarged."
        )
