"""What a run keeps of its transitions, and what its rewards are like."""
