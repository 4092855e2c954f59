"""Gymnasium wrappers: `env = davf.wrappers.ShapeReward(env)` is all that a learner needs."""

from davf.wrappers.single import RecordTransitions, ShapeReward
from davf.wrappers.vector import VectorRecordTransitions, VectorShapeReward

__all__ = ["RecordTransitions", "ShapeReward", "VectorRecordTransitions", "VectorShapeReward"]
