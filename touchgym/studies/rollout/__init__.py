"""Running a policy in an env, for evaluation and for collection."""
