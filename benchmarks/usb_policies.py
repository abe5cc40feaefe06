"""The shipped USB policies' success on the test seeds. It skips the settings whose results are already saved."""

from recording import load_results, save_results

from touchgym.envs.randomization import Randomization
from touchgym.studies.evaluation import evaluate

NOISE_OPTIONS: dict[str, object] = {"action_noise": 0.0025}


def make_settings() -> dict[str, dict[str, object]]:
    """Return the env options of each setting, including each held-out factor alone."""
    settings = {"noise": NOISE_OPTIONS, "no noise": {}, "held-out": NOISE_OPTIONS | {"randomize": "held-out"}}
    for factor, value_range in vars(Randomization.from_option("held-out")).items():
        settings[f"held-out {factor}"] = NOISE_OPTIONS | {"randomize": {factor: value_range}}
    return settings


def main() -> None:
    saved_results = load_results(__file__)
    for setting, env_options in make_settings().items():
        for policy_name in ("usb-act", "usb-diffusion"):
            name = f"{policy_name}, {setting}"
            if name not in saved_results:
                evaluation = evaluate(policy_name, env=env_options)
                save_results(__file__, {name: vars(evaluation.success) | evaluation.metrics}, merge=True)


if __name__ == "__main__":
    main()
