"""One diffusion, as a worker runs it: abstract, pose the objective, solve, read out."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.diffusion import Options
from davf.graph import Graph
from davf.layout import Layout
from davf.planning.goals import Goals, has_goals
from davf.routes import Routes
from davf_server.abstraction import regions
from davf_server.abstraction.churn import churn
from davf_server.abstraction.landmarks import on_landmarks
from davf_server.abstraction.legs import Legs
from davf_server.abstraction.lookup import TURNOVER
from davf_server.abstraction.nodes import Abstraction
from davf_server.abstraction.radius import within_radius
from davf_server.abstraction.regions import Survey
from davf_server.abstraction.scales import momentum
from davf_server.experience.episodes import stitch
from davf_server.jobs.task import AtlasTask, Outcome, RoutesTask, Task
from davf_server.kernels.folding import fold, group, shortest_ways
from davf_server.kernels.gaps import find_gaps
from davf_server.kernels.gauss_seidel import compare
from davf_server.kernels.keys import number
from davf_server.kernels.routes import is_routed
from davf_server.kernels.sharing import flows, least
from davf_server.objective import equation, undirected
from davf_server.objective.named import apply_names
from davf_server.objective.problem import Problem, Report
from davf_server.objective.rewards import arriving
from davf_server.readout.hindsight import planned_routes
from davf_server.readout.routes import choose_routes
from davf_server.readout.shaping import shape
from davf_server.readout.table import encode_table
from davf_server.readout.values import Solution, read_out
from davf_server.readout.ways import Atlas
from davf_server.solvers.fixed_point import explicit_steps, fixed_point
from davf_server.solvers.spectral import project


def diffuse(task: Task, report: Report) -> Outcome:
    """Turn a snapshot of a run into a table."""
    spec, options, snapshot = task.spec, task.options, task.snapshot
    nodes = abstract(task, report)
    problem = Problem(
        graph=nodes.graph,
        gamma=spec.gamma,
        action_count=spec.actions.action_count,
        sources=nodes.sources,
        sinks=nodes.sinks,
        profile=snapshot.profile,
        knows_scale="scale" in spec.profile,
        transitions=snapshot.transitions,
        momentum=nodes.momentum,
        exact=nodes.nearest is None,
        memo=task.memo,
    )
    problem = apply_names(problem, task.names, spec.node_layout, nodes.nearest)
    if options.travels:
        asked = RoutesTask(spec, snapshot.trail, snapshot.profile, snapshot.transitions)
        found, _ = routes(asked, report)
        seen = spec.encode(found.observation_rows)
        found = replace(found, layouts=(spec.node_layout, spec.actions), observation_rows=seen)
        problem = replace(problem, routes=found)
    if snapshot.glimpse:
        problem = replace(problem, churn=churn(Legs(snapshot.glimpse, None, exact=True)))
    if options.shaping:
        solution = shape(problem, options, partial(solve, report=report))
        if nodes.nearest:  # A cliff at the edge of the data would punish progress.
            nodes.nearest.extrapolates = solution.signal == "reward"
    else:
        solution = solve(problem, options, report)
    layouts = spec.observations, spec.actions
    header, parts = encode_table(problem, solution, options, nodes.nearest, layouts)
    memo = {**solution.memo, "history": np.array(nodes.on_history)}
    return Outcome(header, parts, solution.losses, nodes.counted, memo)


def routes(task: RoutesTask, _: Report) -> tuple[Routes, Survey | None]:
    """Turn a run's latest episodes into routes. Return also what the next may be planned on."""
    spec = task.spec
    layouts = spec.observations, spec.actions
    if task.trail is None:
        return Routes.from_parts([], *layouts), None
    legs = Legs(task.trail, spec.thumbnails, spec.nodes == "exact")
    if spec.thumbnails or not has_goals(spec.observations):
        return choose_routes(legs, layouts, task.profile, spec.gamma, task.transitions), None
    survey = task.survey
    if survey and task.transitions - survey.transitions > TURNOVER * len(legs.steps.rewards):
        survey = None
    found = regions.of_steps(legs.steps, spec.actions, spec.goals, spec.nodes == "exact", survey)
    if found.nearest and not (survey and found.nodes is survey.nodes):
        survey = Survey(found.nodes, found.nearest, task.transitions)
    planner = Atlas.of(found, *layouts)
    return planned_routes(legs, planner, task.profile.density, task.transitions), survey


def atlas(task: AtlasTask, _: Report) -> Atlas:
    """Turn a run's transitions into a chart, and what each action does on it."""
    spec, content = task.spec, task.content
    if isinstance(content, Graph):
        found = regions.of_graph(content, spec.actions, spec.goals)
    else:
        found = regions.of_steps(stitch(content), spec.actions, spec.goals, spec.nodes == "exact")
    return Atlas.of(found, spec.observations, spec.actions)


def abstract(task: Task, _: Report) -> Abstraction:
    """Return the graph that a diffusion sees."""
    options, content = task.options, task.snapshot.content
    if isinstance(content, Graph):
        return Abstraction.of(content)
    if task.spec.nodes == "radius":
        steps = stitch(content)
        nodes = within_radius(steps, options)
        return replace(nodes, momentum=momentum(steps.observations, steps.tails))
    had_history, images = bool(task.memo.get("history")), task.spec.nodes == "images"
    return on_landmarks(content, options, task.snapshot.landmarks, had_history, images)


def solve(problem: Problem, options: Options, report: Report) -> Solution:
    """Return the answer of the method that the options name, on a graph with at least one edge."""
    if problem.named_sinks and options.signal != "novelty":
        problem = arriving(problem)
    if options.method == "gcn":
        from davf_server.networks.scores import score  # torch takes seconds to import.

        return score(problem, options, report)
    return (_choose if options.method == "bellman" else _walk)(problem, options, report)


def _choose(problem: Problem, options: Options, report: Report) -> Solution:
    """`bellman`: the best return that the observed transitions allow, and each action's."""
    posed = equation.of_choices(problem, options.signal)
    values = fixed_point(posed.model, problem.gamma, options.tolerance, report, problem.memo)
    solution = read_out(posed, values, with_actions=options.signal != "auto")
    if options.signal != "auto":
        return solution
    posed = equation.with_hope(problem, posed, values.plain.max())
    values = fixed_point(posed.model, problem.gamma, options.tolerance, report)
    hopeful = replace(read_out(posed, values, with_actions=True), memo=solution.memo)
    if hopeful.signal == "novelty":
        return hopeful
    unknown = solution.default_potential
    return replace(hopeful, potentials=solution.potentials, default_potential=unknown)


def _walk(problem: Problem, options: Options, report: Report) -> Solution:
    """`laplacian` and `pvf`: the paper's eq. 2, the discounted value of a walk over the graph."""
    observed = options.method == "laplacian" and options.walk == "observed"
    links = None if observed else undirected.adjacency(problem)
    posed = equation.of_walk(problem, options.signal, links)
    if options.method == "pvf":
        values = project(posed, links, options, report)
    elif options.steps is not None:
        values = explicit_steps(posed.model, options.steps, options.step_size, report)
    else:
        values = fixed_point(posed.model, problem.gamma, options.tolerance, report, problem.memo)
    return read_out(posed, values)


def warm() -> None:
    """Load or compile every kernel, so that no request waits for that."""
    first, goal, ones = np.array([True, False]), np.arange(5) == 4, np.ones(5)
    number(ones[:, None])  # First, since a batch may be waiting for it.
    edges: Any = [[0, 0, 0, 0, 1], [0, 0, 1, 1, 0], [0, 1, 0, 1, 0], goal, ones, 1.0 * goal]
    graph = Graph(np.eye(2), 1.0 * first, 1.0 * ~first, *map(np.array, edges))
    solve(Problem(graph, 0.5, 2, first, ~first), Options(method="bellman"), lambda _: None)
    labels = group(ones[:, None], 0.0)
    shortest_ways(fold(labels, labels, labels, labels, 0), ones)
    compare(ones, ones, ones)
    is_routed(graph, first, ~first)
    two, pair = np.arange(2), np.zeros((1, 2), np.int64)
    find_gaps(np.eye(2), pair, np.arange(3), two, pair, np.eye(2), 0)
    flows(pair.T, np.ones((2, 1)), least(np.eye(2), 1)[1])
    layout = Layout.of(spaces.Box(0, 1, (2,), np.float64))
    Atlas.of(
        regions.of_graph(graph, Layout.of(spaces.Discrete(2)), Goals(layout)), layout, layout
    ).ways([0])
