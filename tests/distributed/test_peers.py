"""Workers talk to each other only if they have the run's token."""

import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hubbub.distributed import links
from hubbub.distributed.peers import TOKEN_BYTES, PeerLost, Peers

TOKEN = b"t" * TOKEN_BYTES


def team(count):
    return [Peers(number, count, TOKEN, "127.0.0.1") for number in range(count)]


def together(peers, work):
    def run(each):
        try:
            each.connect([it.address for it in peers])
            return work(each)
        finally:
            each.close()

    with ThreadPoolExecutor(len(peers)) as pool:
        return list(pool.map(run, peers))


@pytest.mark.parametrize("size", [1, 5_000_000])
def test_each_gets_what_each_had_for_it(size):
    def work(peers):
        found = peers.exchange([(peers.number, to, bytes(size)) for to in range(3)])
        return [(sender, to, len(data)) for sender, to, data in found]

    assert together(team(3), work) == [[(by, to, size) for by in range(3)] for to in range(3)]


def test_ranks_are_places_among_the_ids_of_all():
    ids = np.sort(np.random.default_rng(1).permutation(1000)[:90].reshape(3, 30))
    found = together(team(3), lambda peers: peers.ranks(ids[peers.number]))
    assert all(count == 90 for _, count in found)
    assert np.array_equal(np.sort(ids, None)[[ranks for ranks, _ in found]], ids)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a stranger's bytes were unpickled",)


def test_strangers_are_turned_away_and_hold_nobody_up():
    peers = team(2)
    with (
        socket.create_connection(peers[0].address) as silent,
        socket.create_connection(peers[0].address) as loud,
    ):
        loud.sendall((1).to_bytes(4) + bytes(32) + pickle.dumps(Trap()))
        assert together(peers, lambda each: each.all_gather(each.number)) == [[0, 1]] * 2
        assert TOKEN not in silent.recv(1000)
    with pytest.raises(ConnectionRefusedError):  # nobody listens once all have called
        socket.create_connection(peers[0].address)


def test_a_peer_with_another_token_is_refused(monkeypatch):
    monkeypatch.setattr(links, "PATIENCE_SECONDS", 0.5)
    peers = [team(2)[0], Peers(1, 2, b"x" * TOKEN_BYTES, "127.0.0.1")]
    with ThreadPoolExecutor(2) as pool:
        for call in [pool.submit(each.connect, [it.address for it in peers]) for each in peers]:
            with pytest.raises(PeerLost, match="cannot connect"):
                call.result()
