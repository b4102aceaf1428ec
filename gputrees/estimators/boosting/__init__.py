"""The parts of gradient boosting: its rounds, its learners, when to stop, and its defaults."""
