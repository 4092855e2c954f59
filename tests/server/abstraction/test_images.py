import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import spearmanr

import davf
from davf.arrays import pack
from davf.critic import fit_critic
from davf.layout import Layout
from davf.thumbnails import Thumbnails
from davf.v1 import service_pb2 as pb


def box(*shape, high=255, dtype=np.uint8):
    return spaces.Box(0, high, shape, dtype)


def frames(places, noise=0, seed=0):
    """A bright square at each place along a strip."""
    pixels = np.random.default_rng(seed).normal(60, noise, (len(places), 32, 64, 3))
    for frame, place in zip(pixels, places, strict=True):
        frame[12:20, 3 * place : 3 * place + 8] += 150
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("space", "nodes"),
    [
        (box(210, 160, 3), "images"),
        (box(4, 84, 84), "images"),
        (box(4, 84, 84, 3), "images"),
        (box(64, 64, high=1, dtype=np.float32), "images"),
        (spaces.Dict(view=box(56, 56, 3), heading=spaces.Discrete(4)), "images"),
        (box(7, 7, 3), "exact"),
        (box(25, 25, 3), "exact"),
        (box(64, 64, high=9), "exact"),
        (box(4096), "exact"),
    ],
    ids=str,
)
def test_images_are_told_from_grids_of_symbols(client, name, space, nodes):
    run = client.create_run(name, space, spaces.Discrete(2))
    space.seed(0)
    seen = [space.sample() for _ in range(3)]
    with run.writer() as writer:
        writer.add_episode(seen, [0, 1], [0, 1])
    assert (run.nodes, run.diffuse().known(seen).all()) == (nodes, True)
    assert client.create_run(name, space, spaces.Discrete(2), exist_ok=True).id == run.id


def test_a_thumbnail_is_a_mean_under_a_tent():
    image = np.random.default_rng(0).integers(256, size=(2, 40, 33, 3))
    small = Thumbnails(Layout.of(box(2, 40, 33, 3))).shrink(image.reshape(1, -1))
    down, across = (
        np.maximum(1 - abs((np.arange(n) + 0.5) * 8 / n - at - 0.5), 0)
        for n, at in [(40, 0), (33, 5)]
    )
    expected = np.average(image[1, :, :, 2], weights=np.outer(down, across))
    assert small.reshape(2, 8, 8, 3)[1, 0, 5, 2] == pytest.approx(expected)


@pytest.fixture
def strip(client, name):
    run = client.create_run(name, box(32, 64, 3), spaces.Discrete(2))
    places = [*range(8), *range(6, 0, -1), *range(2, 18)]
    with run.writer() as writer:
        for seed in range(4):
            writer.add_episode(frames(places, 10, seed), np.diff(places) > 0, np.eye(29)[-1])
    return run


def test_frames_that_never_repeat_have_values_wherever_they_are_read(client, strip, tmp_path):
    fresh, table = frames(range(17), 10, seed=9), strip.diffuse()
    assert table.known(fresh).all()
    assert spearmanr(table.values(fresh), range(17))[0] > 0.95
    assert table.nodes.shape[1] == 8 * 8 * 3
    request = pb.EvaluateTableRequest(run=strip.ref, observations=pack(fresh))
    table.save(tmp_path / "t")
    for values in (
        client.connection.call("EvaluateTable", request).values,
        davf.Table.load(tmp_path / "t").values(fresh),
    ):
        np.testing.assert_allclose(values, table.values(fresh), rtol=1e-4)
    assert table.follow()(fresh[3]) == pytest.approx(table.potential(fresh)[3], rel=1e-4)
    assert strip.diffuse(sinks=fresh[[4]]).values(fresh).argmax() == 4


def test_routes_see_through_noise_and_keep_the_frames_themselves(strip):
    routes = strip.routes()
    assert routes.actions[routes.routes == 0].tolist() == [1] * 17
    assert (routes.observations[0] == frames([0], 10, seed=3)[0]).all()


def test_a_network_and_a_critic_take_frames(strip):
    fresh, table = frames(range(17), 10, seed=9), strip.diffuse(inputs="observations")
    assert spearmanr(table.values(fresh), range(17))[0] > 0.9
    np.testing.assert_allclose(table.network()(fresh)[0].detach(), table.values(fresh), atol=1e-4)
    torch.manual_seed(0)
    critic = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(fresh[0].size, 1))
    fit_critic(critic, table, encode=lambda batch: torch.tensor(batch / 255 - 0.3).float())
    assert spearmanr(critic(torch.tensor(fresh / 255 - 0.3).float()).detach(), range(17))[0] > 0.8


def test_images_can_be_declined_and_cannot_be_imagined(client, name):
    assert client.create_run(name, box(64, 64), spaces.Discrete(2), nodes="exact").nodes == "exact"
    with pytest.raises(davf.InvalidInput, match="two adjacent axes"):
        client.create_run("none", box(7, 7, 3), spaces.Discrete(2), nodes="images")
