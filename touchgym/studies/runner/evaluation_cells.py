"""The study cells that only evaluate a policy."""

from touchgym.studies.evaluation import evaluate
from touchgym.studies.evaluation.tables import has_success_flag
from touchgym.studies.rollout.policy_sources import PolicySource
from touchgym.studies.runner.cell_configs import EvaluationConfig, SlidingConfig
from touchgym.studies.runner.experiments import CellContext, Result


def run_evaluation(config: EvaluationConfig, context: CellContext) -> Result:
    return _evaluate_policy(config.policy, config, context)


def run_sliding(config: SlidingConfig, context: CellContext) -> Result:
    from touchgym.policies.sliding.policy import SlidePolicy

    policy = SlidePolicy(
        config.direction, config.controller, config.dynamics, config.edge, env_version=config.env_version
    )
    return _evaluate_policy(policy, EvaluationConfig(env=config.env, episodes=config.episodes), context)


def _evaluate_policy(policy: PolicySource, config: EvaluationConfig, context: CellContext) -> Result:
    results = evaluate(
        policy,
        config.task,
        env=config.env,
        wrappers=config.wrappers,
        episodes=config.episodes,
        first_seed=context.first_seed,
        workers=1,
    )
    trials = results.trials[0]
    successes: list[bool | None] = [trial.success for trial in trials] if has_success_flag(trials) else []
    episode_metrics = {
        name: [trial.metrics[name] for trial in trials]
        for name in trials[0].metrics
        if all(name in trial.metrics for trial in trials)
    }
    return Result(
        metrics=results.metrics, successes=successes, notes=results.policy_notes, episode_metrics=episode_metrics
    )
