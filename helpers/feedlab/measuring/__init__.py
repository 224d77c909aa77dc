"""Timings, forecasts and shard plans. They return plain dataclasses, and draw nothing."""
