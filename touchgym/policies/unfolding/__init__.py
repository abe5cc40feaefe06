"""The cloth paper's state machine, which unfolds a crumpled towel with two arms."""
