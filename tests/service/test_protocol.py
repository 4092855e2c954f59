"""The contract's lint, and the vectors that examples/node checks too."""

import json
from importlib import import_module
from shutil import which

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

import davf
from davf.arrays import unpack
from davf.v1 import service_pb2 as pb
from davf.v1 import space_pb2, table_pb2
from tests.service.support import ROOT, output_of
from tests.support import need

VECTORS = json.loads((ROOT / "proto/vectors.json").read_text())


def exactly(items):
    return [int(item) if isinstance(item, str) else item for item in items]


def by_name(kind):
    return pytest.mark.parametrize("vector", VECTORS[kind], ids=lambda vector: vector["name"])


def test_the_contract_passes_buf_lint():
    need(which("buf"), "needs buf")
    assert output_of("buf", "lint", ROOT / "proto") == ""


@pytest.mark.parametrize("path", sorted(ROOT.glob("proto/davf/v1/*.proto")), ids=lambda p: p.stem)
def test_a_file_says_where_its_go_and_java_stubs_go(path):
    options = import_module(f"davf.v1.{path.stem}_pb2").DESCRIPTOR.GetOptions()
    assert (options.go_package, options.java_package) == ("davf/v1;davfv1", "davf.v1")
    assert options.java_multiple_files
    assert options.java_outer_classname == f"{path.stem.title()}Proto"


@by_name("arrays")
def test_an_array_decodes(vector):
    decoded = unpack(ParseDict(vector["array"], space_pb2.Array()))
    assert decoded.tolist() == exactly(vector["elements"])


@by_name("tables")
def test_a_table_evaluates(vector):
    table = davf.Table.from_proto(ParseDict(vector["table"], table_pb2.Table()))
    cases = vector["cases"]
    numbers = np.array([exactly(case["row"]) for case in cases])
    rows = table.observations.from_flat(numbers, bounded=False)
    values, potentials, known, action_values = table.evaluate(rows, episode=True)
    for i, case in enumerate(cases):
        assert known[i] == case["known"]
        assert [values[i], potentials[i]] == pytest.approx([case["value"], case["potential"]])
        actions = [] if action_values is None else action_values[i].tolist()
        assert actions == pytest.approx(case["actionValues"])


def test_a_conversation_goes_as_written(client, name):
    script, call = VECTORS["conversation"], client.connection.call
    create = {"name": name, "settings": script["settings"]}
    call("CreateRun", ParseDict(create, pb.CreateRunRequest()))
    run = client.get_run(name)

    def code_of(batch):
        try:
            call(
                "AddTransitions", ParseDict({"batch": batch}, pb.AddTransitionsRequest(run=run.ref))
            )
        except davf.DavfError as error:
            return error.status
        return "OK"

    for step in script["batches"]:
        assert code_of(step["batch"]) == step["code"], step["name"]
    assert run.status().transitions == script["transitions"]
    table, states = run.diffuse(**script["options"]), [int(row[0]) for row in script["rows"]]
    assert table.known(states).tolist() == script["known"]
    assert table.values(states).tolist() == pytest.approx(script["values"])
