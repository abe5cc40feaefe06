"""The steps that every training command shares."""
