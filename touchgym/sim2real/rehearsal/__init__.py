"""The real backends and drivers, run against our MuJoCo scenes on the simulator's clock."""
