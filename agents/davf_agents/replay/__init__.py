"""Off-policy learners, alone and with a replay buffer that shapes."""
