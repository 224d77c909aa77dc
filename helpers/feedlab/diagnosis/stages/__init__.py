"""Where a batch's time goes.

    profile = measure_stages(loader, batches=60, seconds=3)

    profile.stages                a list of `Stage`, slowest first; empty if nothing was measured
        .kind                     "read", "decode", "transform", "collate" or "other"
        .name                     such as "RandomResizedCrop", "images" or "waiting for storage"
        .seconds                  per batch, in one process
        .waiting                  the part of `seconds` in which that process computed nothing
        .label                    kind and name in a few words, for a bar or a sentence
    profile.seconds               the stages' sum
    profile.batches               how many batches were taken
    profile.workers               how many workers the loader has
    profile.unchecked             sentences on what could not be seen
    profile.batches_per_second(workers, step=0.0)
                                  the predicted rate, with a training step of `step` seconds;
                                  raises ValueError if there are no stages
    profile.advice(step=0.0)      an `Advice` on the slowest stage, or None if there are no stages
        .evidence, .fix           sentences; the fix ends with the gain to expect
        .gain                     the most that mending this stage can speed things up
        .lesson                   such as "06"

It makes one pass, of one epoch at most, and restores the random state. A loader with workers is
profiled inside one worker, so its dataset never runs in this process. A one-shot iterator loses
the batches that were taken. An error in the loader is not raised: `unchecked` reports it.
"""

from feedlab.diagnosis.stages.measuring import measure_stages
from feedlab.diagnosis.stages.naming import Stage
from feedlab.diagnosis.stages.profile import Advice, StageProfile

__all__ = ["Advice", "Stage", "StageProfile", "measure_stages"]
