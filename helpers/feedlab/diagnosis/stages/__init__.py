"""Where a batch's time goes, from one pass under a sampling profiler."""

from feedlab.diagnosis.stages.measuring import measure_stages
from feedlab.diagnosis.stages.naming import Stage
from feedlab.diagnosis.stages.profile import Advice, StageProfile

__all__ = ["Advice", "Stage", "StageProfile", "measure_stages"]
