import pytest

import davf
from davf.v1 import service_pb2 as pb
from davf_server.rpc.field_count import check_field_count
from davf_server.runs.batch import MAX_PIECES


def sized(number, body):
    """Encode a length-delimited field, with its size padded to four bytes."""
    size = bytes(len(body) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
    return bytes([number << 3 | 2]) + size + body


def test_the_largest_valid_batch_passes():
    piece = sized(3, b"\x0a\x04abcd\x18\x01")
    data = sized(2, piece * MAX_PIECES + sized(4, sized(2, bytes(8 << 20))))
    check_field_count(data, pb.AddTransitionsRequest.DESCRIPTOR)
    assert len(pb.AddTransitionsRequest.FromString(data).batch.pieces) == MAX_PIECES


@pytest.mark.parametrize(
    ("kind", "path"), [(pb.AddTransitionsRequest, [2, 3]), (pb.CreateRunRequest, [2, 1, 5, 1])]
)
def test_millions_of_empty_messages_are_refused_unparsed(kind, path):
    data = bytes([path[-1] << 3 | 2, 0]) * 15_000_000
    for number in reversed(path[:-1]):
        data = sized(number, data)
    with pytest.raises(davf.LimitExceeded, match="pieces or other parts"):
        check_field_count(data, kind.DESCRIPTOR)
