"""Sample sets, folders and tables.

`samples` has `load`, which hands Parquet files and Hub ids to `packed`, and a folder of images or
clips to `loose`. Start there: it calls the other files in their order.
"""
