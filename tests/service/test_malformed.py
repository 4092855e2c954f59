"""Seeded malformed batches: each is refused for a stated reason, or applied whole."""

import math
import random

import grpc
import numpy as np
import pytest
from gymnasium import spaces

import davf
from davf.arrays import pack
from davf.spaces import space_to_proto
from davf.v1 import run_pb2, space_pb2
from davf.v1 import service_pb2 as pb

SEEDS = range(1)  # Widen it for a longer search.
REFUSALS = {"INVALID_ARGUMENT", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED", "NOT_FOUND"}
FLOATS = [math.nan, math.inf, -math.inf, -0.0, 0.5, -1.0, 5e-324, 1e39, 1e100, 1e308, 2.0**63]
WHOLES = [
    0,
    1,
    2,
    3,
    255,
    2**31 - 1,
    2**32 - 1,
    2**53,
    2**53 + 1,
    2**63 - 1,
    2**64 - 1,
    -1,
    -(2**63),
]
TEXTS = ["", "a", "\0", "é" * 128, "x" * 129, "x" * 100_000]
RUNS = {
    "discrete": (spaces.Discrete(5, start=-2), spaces.Discrete(2), {"reset_every": 3}),
    "wide integers": (spaces.Box(0, 2**64 - 1, (2,), np.uint64), spaces.MultiBinary(2), {}),
    "floats": (spaces.Box(-np.inf, np.inf, (3,), np.float64), spaces.Box(-1, 1), {"window": 32}),
    "mixed": (
        spaces.Dict(
            a=spaces.MultiDiscrete([2, 3]), b=spaces.Box(-np.inf, np.inf, (1,), np.float16)
        ),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
        {"nodes": "radius", "window": 64, "reset_every": 50},
    ),
}


def good_batch(run, rng, sequence):
    pieces = [
        run_pb2.Piece(episode=rng.choice("abc"), steps=rng.randint(1, 3), ending=rng.randrange(3))
        for _ in range(rng.randint(1, 3))
    ]
    steps = sum(piece.steps for piece in pieces)

    def column(layout, count):
        rows = layout.rows([layout.space.sample() for _ in range(count)])
        return pack(rows, as_numbers=rng.random() < 0.5)

    return run_pb2.Batch(
        writer="w",
        sequence=sequence,
        pieces=pieces,
        observations=column(run.observations, steps + len(pieces)),
        actions=column(run.actions, steps),
        rewards=space_pb2.Array(floats=rng.choices([0, 0, 1, -1], k=steps)),
    )


def spoil_field(message, rng):
    """Clear, resize or overwrite one field, at any depth."""
    field = rng.choice(message.DESCRIPTOR.fields)
    held = getattr(message, field.name)
    odd = {
        field.TYPE_DOUBLE: rng.choice(FLOATS),
        field.TYPE_STRING: rng.choice(TEXTS),
        field.TYPE_BOOL: rng.random() < 0.5,
        field.TYPE_ENUM: rng.randrange(-1, 15),
    }.get(field.type, rng.choice(WHOLES))
    try:
        if rng.random() < 0.15:
            message.ClearField(field.name)
        elif field.type == field.TYPE_BYTES:
            setattr(message, field.name, spoil_bytes(held, rng))
        elif field.is_repeated and (not held or rng.random() < 0.2):
            held.add() if field.message_type else held.append(odd)
        elif field.message_type:
            spoil_field(rng.choice(held) if field.is_repeated else held, rng)
        elif field.is_repeated:
            held[rng.randrange(len(held))] = odd
        else:
            setattr(message, field.name, odd)
    except ValueError:  # The field's type cannot hold that number.
        spoil_field(message, rng)


def spoil_bytes(data, rng):
    at = rng.randint(0, len(data))
    patch = rng.choice([rng.randbytes(1), rng.randbytes(8), b"\xff" * 8])
    overwritten = data[:at] + patch + data[at + len(patch) :]
    return rng.choice([data[:at], data[:at] + patch + data[at:], overwritten, overwritten])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", RUNS)
def test_a_spoiled_batch_is_refused_or_applied_whole(server, client, name, kind, seed):
    rng, (observations, actions, settings) = random.Random(seed), RUNS[kind]
    run = client.create_run(name, observations, actions, **settings)
    run.observations.space.seed(seed)
    run.actions.space.seed(seed)
    codes, sequences, transitions = [], {}, 0
    with grpc.insecure_channel(server.address) as channel:
        add = channel.unary_unary("/davf.v1.DavfService/AddTransitions")
        for _ in range(600):
            batch = good_batch(run, rng, sequences.get("w", 0) + 1)
            for _ in range(spoiled := rng.randrange(4)):
                spoil_field(batch, rng)
            data = pb.AddTransitionsRequest(batch=batch).SerializeToString()
            data = data if spoiled else spoil_bytes(data, rng)
            data = pb.AddTransitionsRequest(run=run.ref).SerializeToString() + data
            answer = add.future(data, timeout=120)
            codes.append(answer.code().name)
            if codes[-1] == "OK":
                sent = pb.AddTransitionsRequest.FromString(data).batch
                if sent.sequence > sequences.get(sent.writer, 0):
                    sequences[sent.writer] = sent.sequence
                    transitions += sum(piece.steps for piece in sent.pieces)
            else:
                assert codes[-1] in REFUSALS, (answer.details(), batch)
                assert 10 < len(answer.details()) < 1000
    assert 30 < codes.count("OK") < 300
    assert (run.status().transitions, run.writers()) == (transitions, sequences)
    assert np.isfinite(run.diffuse().node_values).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_spoiled_settings_are_refused_or_make_a_run_that_clients_can_read(client, name, seed):
    rng, created = random.Random(seed), 0
    for _ in range(400):
        observations, actions = map(space_to_proto, rng.choice(list(RUNS.values()))[:2])
        settings = run_pb2.RunSettings(observation_space=observations, action_space=actions)
        for _ in range(rng.randint(1, 4)):
            spoil_field(rng.choice([settings, part_of(settings.observation_space, rng)]), rng)
        try:
            client.connection.call("CreateRun", pb.CreateRunRequest(name=name, settings=settings))
        except (davf.InvalidInput, davf.LimitExceeded):
            continue
        run, created = client.get_run(name), created + 1
        assert run.observations.width * run.actions.width > 0
        run.delete()
    assert 10 < created < 300


def part_of(space, rng):
    if space.dict.entries:
        return part_of(rng.choice(space.dict.entries).space, rng)
    return getattr(space, space.WhichOneof("kind") or "box")
