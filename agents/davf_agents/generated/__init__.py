"""Generated tasks, on which `ShapeReward` must never make a learner worse."""
