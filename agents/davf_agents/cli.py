"""The `davf-agent` command. Its imports wait for a subcommand, so that `--help` is instant."""

import argparse
import re
import secrets
import signal
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import davf
from davf.cpus import granted_cpus
from davf_agents.catalogue import AGENTS, EXPERIMENTS, Entry

_DEFAULT_STEPS = 200_000
_INSTALLS = {
    "minigrid": '".[minigrid]" in a clone',
    "gymnasium_robotics": '".[mazes]" in a clone',
    "ogbench": '".[mazes]" in a clone',
    "rllte": "--no-deps rllte-core termcolor pynvml==11.5.0",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.command(arguments)
    except (davf.DavfError, OSError) as error:
        print(f"davf-agent: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        install = _INSTALLS.get(error.name or "", '".[agents]" in a clone')
        print(f"davf-agent: {error}; run pip install {install}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("davf-agent: interrupted", file=sys.stderr)
        return 130
    return 0


def _demo(arguments: argparse.Namespace) -> None:
    from davf_agents.demo import demo

    demo(arguments.out, arguments.workers, keep_open=arguments.keep_open)


def _train(arguments: argparse.Namespace) -> None:
    from davf_agents.envs import make
    from davf_agents.runs import Runs, unique_name
    from davf_agents.training import train

    if arguments.shared and not arguments.run:
        raise davf.InvalidInput("--shared needs --run, the name of the run to share")
    agent = AGENTS[arguments.agent].load()
    env = make(arguments.env, **_decode(arguments.env_option))
    seed = secrets.randbelow(2**31) if arguments.seed is None else arguments.seed
    options = _decode(arguments.option) | _given(arguments, "method", "preset")
    name = arguments.run or unique_name(arguments.env.rpartition("/")[2], arguments.agent)
    print(f"Training {arguments.agent} on {arguments.env} in run {name}, seed {seed}", flush=True)
    with davf.connect(arguments.address) as client:
        config = {"agent": arguments.agent, "env": arguments.env, "seed": seed, **options}
        settings = _given(arguments, "gamma", "reset_every", "group") | {"config": config}
        runs = Runs(client, name, arguments.shared, settings)
        steps = arguments.steps
        if steps is None and not arguments.episodes:
            steps = _DEFAULT_STEPS
        outcome = train(
            agent, env, runs, seed, options, steps=steps or None, episodes=arguments.episodes
        )
    print(outcome)


def _experiment(arguments: argparse.Namespace) -> None:
    from davf_agents.experiment.runner import run_experiment

    experiment = EXPERIMENTS[arguments.name].load()
    trials = experiment.trials(arguments.tasks, arguments.arms, arguments.seeds)
    folder = arguments.out or Path("results", arguments.name)
    with davf.connect(arguments.address) as client:
        table = run_experiment(
            experiment,
            trials,
            client,
            folder,
            workers=arguments.workers,
            keep_runs=arguments.keep_runs,
            ray_address=arguments.ray_address,
        )
    print(f"{table}\nThe raw results, this table and the plots are in {folder}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="davf-agent", description="davf's bundled agents.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, about: str, menu: Mapping[str, Entry]) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=about,
            description=about,
            epilog="\n".join(f"  {key:<22}{entry.help}" for key, entry in menu.items()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    demo = command("demo", "Race the agents on two grids, through a server of its own.", {})
    demo.set_defaults(command=_demo)
    add = demo.add_argument
    add("--out", type=Path, default=Path("davf-demo"), help="for the picture (%(default)s)")
    add("--keep-open", action="store_true", help="serve the dashboard afterwards, until Ctrl-C")

    train = command("train", "Train one agent on a Gymnasium environment.", AGENTS)
    train.set_defaults(command=_train)
    add = train.add_argument
    add("--agent", choices=AGENTS, default="guided", metavar="NAME", help="see below (%(default)s)")
    add("--env", default="davf/FourRooms22-v0", help="a Gymnasium id (%(default)s)")
    add_pairs = partial(add, type=_pair, action="append", default=[], metavar="NAME=VALUE")
    add_pairs("--env-option", help="an argument of the environment, as in slip=0.2")
    add("--method", help="the diffusion method (gcn for algorithm1)")
    add("--preset", help="gcn's preset: paper or authors")
    add_pairs("--option", help="any diffusion option; or a tabular actor_step or critic_step")
    add("--run", metavar="NAME", help="the run to create (a new, unique name)")
    add("--group", metavar="NAME", help="the dashboard draws a group's runs as one curve")
    add("--shared", action="store_true", help="join the run if it exists")
    add("--gamma", type=float, help="the discount (0.99)")
    add("--reset-every", type=_whole, metavar="N", help="empty the graph every N episodes (never)")
    add("--steps", type=_whole, help=f"stop after so many; 0 is never ({_DEFAULT_STEPS:,})")
    add("--episodes", type=_positive, help="stop after so many")
    add("--seed", type=_whole, help="(a new one each time)")

    experiment = command("experiment", "Run arms × seeds, resuming earlier work.", EXPERIMENTS)
    experiment.set_defaults(command=_experiment)
    add = experiment.add_argument
    add("name", nargs="?", choices=EXPERIMENTS, default="tabular", metavar="NAME", help="see below")
    add("--tasks", nargs="+", default=[], metavar="TASK", help="only these (all)")
    add("--arms", nargs="+", default=[], metavar="ARM", help="only these (all)")
    add("--seeds", type=_seeds, help="a count, or a range such as 100-104 (the reported ones)")
    add("--out", type=Path, help="the folder to write to and resume from (results/NAME)")
    add("--ray-address", help="run the agents on this Ray cluster: HOST:PORT or auto")
    add("--keep-runs", action="store_true", help="leave each trial's run on the server")

    for each in (train, experiment):
        each.add_argument("--address", help="the server ($DAVF_ADDRESS, else a private one)")
    for each in (demo, experiment):
        each.add_argument("--workers", type=_positive, default=granted_cpus(), help="(%(default)s)")
    return parser


def _whole(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up; got {text!r}")
    return int(text)


def _positive(text: str) -> int:
    return _whole(text, least=1)


def _seeds(text: str) -> range:
    if not (span := re.fullmatch(r"(\d+)-(\d+)", text)):
        return range(_positive(text))
    return range(int(span[1]), _whole(span[2], least=int(span[1])) + 1)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE; got {text!r}")
    return name, value


def _decode(pairs: Sequence[tuple[str, str]]) -> dict[str, object]:
    from davf.options import decode_options

    return decode_options(dict(pairs))


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, object]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
