"""Records as lesson 09 writes them."""

from itertools import starmap

import feedlab
from feedlab import tfrecord
from lessons import definitions


def photo_records(count):
    lesson = definitions("09", "bright_boxes", "to_record")
    lesson["photos"] = feedlab.load("sky")["train"].shuffle(seed=179).take(count)
    return starmap(lesson["to_record"], enumerate(lesson["photos"]))


def write_photos(path, count):
    tfrecord.write(path, photo_records(count))
    return path, tfrecord.index(path)
