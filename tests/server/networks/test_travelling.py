import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.special import expit, softmax
from scipy.stats import spearmanr

import davf
from davf.arrays import pack
from davf.v1 import service_pb2 as pb
from davf.v1 import table_pb2

SPACE = spaces.Dict(at=spaces.Discrete(60), lane=spaces.Discrete(8))
UNSEEN = {"at": np.arange(2, 40), "lane": np.full(38, 7)}


def walk(run, lanes, action=1):
    with run.writer() as writer:
        for lane in lanes:
            seen = {"at": np.arange(41), "lane": np.full(41, lane)}
            writer.add_episode(seen, [action] * 40, np.eye(40)[-1])


@pytest.fixture
def run(client, name):
    run = client.create_run(name, SPACE, spaces.Discrete(3))
    walk(run, range(6))
    return run


@pytest.fixture
def table(run):
    return run.diffuse(method="gcn", inputs="observations")


def test_states_that_nobody_listed_get_values_and_actions(table):
    assert not table.known(UNSEEN).any()
    assert spearmanr(table.values(UNSEEN), UNSEEN["at"])[0] > 0.95
    assert table.policy(UNSEEN)[:, 1].min() > 0.8
    assert table.values({"at": 40, "lane": 0}) == 0  # The task has ended there.
    assert table.follow()({"at": 9, "lane": 7}) == table.values({"at": 9, "lane": 7})


def test_the_contract_is_enough_to_evaluate_it(client, run, table):
    whole, request = table_pb2.Table(), pb.GetTableRequest(run=run.ref, as_numbers=True)
    for answer in client.connection.stream("GetTable", request, 60):
        whole.MergeFrom(answer.part)
    net, rows = whole.network, np.column_stack(list(UNSEEN.values()))
    numbers = iter([number for array in net.parameters for number in array.floats])
    h = np.hstack([(rows - net.centres) * net.scales, rows[:, net.marked] == net.marks])
    for depth, width in enumerate(net.widths):
        *weights, biases = ([next(numbers) for _ in range(width)] for _ in range(h.shape[1] + 1))
        h = (h * expit(h) if depth else h) @ np.array(weights) + biases
    request = pb.EvaluateTableRequest(run=run.ref, observations=pack(rows))
    answer = client.connection.call("EvaluateTable", request)
    np.testing.assert_allclose(answer.values, expit(h[:, 0]), atol=1e-5)
    np.testing.assert_allclose(answer.policy, softmax(h[:, 1:], axis=1).ravel(), atol=1e-5)
    np.testing.assert_allclose(answer.values, table.values(UNSEEN))


def test_the_torch_module_agrees_and_is_a_copy(table):
    module, before = table.network(), table.values(UNSEEN)
    values, logits = module({key: torch.tensor(column) for key, column in UNSEEN.items()})
    np.testing.assert_allclose(values.detach(), before, atol=1e-5)
    np.testing.assert_allclose(logits.detach().softmax(1), table.policy(UNSEEN), atol=1e-5)
    values.sum().backward()
    torch.optim.SGD(module.parameters(), 1.0).step()
    assert module(UNSEEN)[0].sum() < before.sum() == table.values(UNSEEN).sum()


def test_a_saved_table_needs_no_torch(table, tmp_path):
    table.save(tmp_path / "t")
    code = (
        "import davf, sys; sys.modules['torch'] = None; "
        "print(davf.Table.load(sys.argv[1]).values({'at': 9, 'lane': 7}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "t"])
    assert float(printed) == table.values({"at": 9, "lane": 7})
    assert (pickle.loads(pickle.dumps(table)).policy(UNSEEN) == table.policy(UNSEEN)).all()


def test_training_goes_on_from_the_last_weights_though_the_inputs_change(run):
    options = {"inputs": "observations", "epochs": 1, "learning_rate": 1e-9}
    seen = {"at": np.arange(40), "lane": np.zeros(40, int)}
    first = run.diffuse(**options)
    walk(run, [7] * 3)  # A new symbol, and a new centre and scale.
    np.testing.assert_allclose(run.diffuse(**options).policy(seen), first.policy(seen), atol=1e-5)

    for _ in range(4):
        walk(run, [0])
        run.diffuse(inputs="observations", epochs=20)
    curves = [diffusion.losses for diffusion in run.diffusions(4)]
    assert max(curves[0]) < min(curves[-1][:5])


def test_a_seed_decides_the_first_network_and_the_convolution_matters(client, name):
    def values(number, **options):
        run = client.create_run(f"{name}-{number}", SPACE, spaces.Discrete(3))
        walk(run, [0])
        return run.diffuse(inputs="observations", epochs=5, **options).values(UNSEEN).tolist()

    assert values(0) == values(1) != values(2, seed=1)
    assert values(3, mixing=0) != values(4, mixing=0.3)


def test_continuous_states_and_actions(client, name):
    run = client.create_run(name, spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)))
    with run.writer() as writer:
        for side in (-1, 1):
            path = side * np.linspace(3, 0, 31)[:, None]
            writer.add_episode(path, np.full((30, 1), -side / 2), np.eye(30)[-1])
    table = run.diffuse(inputs="observations")
    assert table.policy([[-2.05], [2.05]])[:, 0] == pytest.approx([0.5, -0.5], abs=0.15)
    assert not table.known([5.0])
    assert table.values([0.5]) > table.values([2.5]) > table.values([5.0]) > 0


def test_a_large_network_travels_in_parts(run):
    table = run.diffuse(inputs="observations", hidden=[1024, 1024], epochs=1)
    assert max(part.ByteSize() for part in table.parts()) < 1 << 20
    assert table.policy(UNSEEN).sum(axis=1) == pytest.approx(1)


def test_other_tables_say_that_they_have_no_network(run):
    for table in (run.diffuse(), run.diffuse(inputs="observations", shaping=True, epochs=1)):
        with pytest.raises(davf.NotReady, match='inputs="observations"'):
            table.network()
    with pytest.raises(davf.InvalidInput, match="mixing needs node inputs"):
        run.diffuse(mixing=0.2)
