from crdtd.testing.daemon import eventually


def test_how_far_an_offline_peer_is_behind_survives_a_restart(pair):
    a, b = pair
    for number in range(3):
        a.call("put", doc="d", value=number)
    a.call("wait")
    b.stop()
    eventually(lambda: a.call("status")["peers"][0]["state"] == "offline", "b to go")
    a.call("put", doc="d", value="later")
    a.restart()
    assert a.call("status")["peers"][0]["behind"] == 1
