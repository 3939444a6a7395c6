"""`subnyq serve` as a process, with real brokers and a browser, all on loopback."""

import json
import math
import re
import resource
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from c_nodes import millivolts, readings
from support import assert_same_results, command, ecg, eventful, recording
from wards import MOSQUITTO, Mosquitto, Served, findings, indexed, standing, until

import subnyq
from subnyq.io import write_wfdb
from subnyq.service.admission import receipt_for
from subnyq.service.mqtt import Broker, Client

GUIDE = Path(__file__).parents[2] / "docs" / "service.md"
HOSTILE = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module", autouse=True)
def own_home(tmp_path_factory):
    """Keep the notice for `send` out of the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setattr("subnyq.service.send.JOIN_S", 60)
        patch.setattr("subnyq.service.send.FIRST_ANSWER_S", 180)
        yield


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Mosquitto with the guide's settings and access list."""
    if not MOSQUITTO:
        pytest.skip("install mosquitto")
    folder = tmp_path_factory.mktemp("mosquitto")
    files = dict(re.findall(r"```conf\n# (\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    (folder / "subnyq.acl").write_text(files["subnyq.acl"])
    users = "service", "alerts", "a", "b", "c", "flood"
    (folder / "passwords").write_text("".join(f"{user}:{user}-word\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", "passwords"], cwd=folder, check=True)
    with closing(Mosquitto(folder, files["mosquitto.conf"])) as broker:
        yield broker


def account(user):
    return {"SUBNYQ_MQTT_USERNAME": user, "SUBNYQ_MQTT_PASSWORD": f"{user}-word"}


def joined(broker, user, *topics):
    client = Client(Broker("127.0.0.1", broker.port, False, user, f"{user}-word"), topics)
    client.join(60)
    return closing(client)


def listen(client, heard, is_enough):
    def has_come():
        heard.extend(client.poll(0.05))
        client.acknowledge()
        return is_enough()

    until(has_come)


def test_alone_it_needs_its_token_serves_a_page_and_stops_with_whole_folders(
    ecg_af, browser, tmp_path, monkeypatch
):
    write_wfdb(recording(ecg()), tmp_path / "af.hea")
    with closing(Served(tmp_path / "ward")) as served:
        sent = command("send", "ecg-af", tmp_path / "af.hea", "--id", HOSTILE, "--speed", "inf")
        assert (sent.returncode, sent.stdout[:23]) == (0, "The service has all of ")
        subnyq.send(ecg_af, recording(eventful()[0][:20_000]), "pause", speed=math.inf)
        with monkeypatch.context() as patch:
            patch.setenv("SUBNYQ_TOKEN", "not the token at all")
            with pytest.raises(subnyq.SubnyqError, match="check SUBNYQ_TOKEN"):
                subnyq.send(ecg_af, recording(ecg(20)), "x", broker=served.broker)
        other = command("serve", "ecg-af", "-o", tmp_path / "ward", "--http", "127.0.0.1:0")
        assert (other.returncode, "another service" in other.stderr) == (2, True)

        for path in (
            "/",
            "/nodes",
            "/report?node=pause",
            "/health",
            "/metrics",
            "/findings?study=pause",
        ):
            assert served.get(path)[0] == 200
            assert served.get(path, Authorization="Bearer wrong")[0] == 401
            assert served.get(path, Host="elsewhere.example")[0] == 403
        assert served.get("/close?node=pause", "POST", Origin="http://127.0.0.1:1")[0] == 403
        assert served.get("/report?node=..")[0] == 404
        assert 'subnyq_nodes{link="ended"} 2.0' in served.get("/metrics")[1]

        with browser.new_page() as page:
            dialogs = []
            page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
            page.goto(f"{served.page}/?token={served.token}")
            assert served.token not in page.url
            page.wait_for_selector("tbody tr:nth-child(2)")
            assert page.locator("tbody a").all_inner_texts() == ["pause", HOSTILE]
            page.click("tbody tr:first-child >> text=Review")
            page.wait_for_selector("#list li")
            page.select_option("#only", "Pause")
            page.keyboard.press("r")
            page.wait_for_selector("#list >> text=rejected")
            page.click("nav >> text=Ward")
            page.click("tbody tr:first-child >> text=Close study")
            page.wait_for_selector("tbody tr:nth-child(2)", state="detached")
            page.click("tbody a")
            page.wait_for_selector("svg.strip")
            assert HOSTILE in page.inner_text("body")
            assert dialogs == ["confirm"]
        assert served.stop() == 0, served.said
    (archive,) = (tmp_path / "ward" / "_closed").iterdir()
    summary = assert_same_results(ecg_af, archive).summary
    pauses = [each["events_by_kind"]["pause"]["count"] for each in (summary, summary["reviewed"])]
    assert pauses == [1, 0]
    (folder,) = (tmp_path / "ward").glob("%3C*")
    result, whole = assert_same_results(ecg_af, folder), ecg_af.run(tmp_path / "af.hea")
    assert list(result.windows.label) == list(whole.windows.label)
    assert list(result.windows.level) == list(whole.windows.level)


def test_the_guides_access_list_confines_each_node(guarded):
    with ExitStack() as stack:
        a, b, service = (
            stack.enter_context(joined(guarded, user, "#")) for user in ("a", "b", "service")
        )
        for topic in ("b/up", "b/down", "a/down", "a/events", "a/up"):
            a.publish(f"subnyq/{topic}", b"from a")
        listen(service, heard := [], lambda: heard)
        assert heard == [("subnyq/a/up", b"from a")]
        for topic in ("b/stored", "b/events", "a/events", "a/down", "b/down"):
            service.publish(f"subnyq/{topic}", b"")
        listen(a, to_a := [], lambda: to_a)
        listen(b, to_b := [], lambda: len(to_b) > 1)
        assert [topic for topic, _ in to_a] == ["subnyq/a/down"]
        assert [topic for topic, _ in to_b] == ["subnyq/b/stored", "subnyq/b/down"]


def test_an_account_that_may_not_serve_is_told_so_at_the_start(guarded):
    client = Client(Broker("127.0.0.1", guarded.port, False, "a", "a-word"), ["subnyq/+/up"])
    with closing(client), pytest.raises(subnyq.SubnyqError, match="won't let us write"):
        client.join(60, "subnyq/_/stored")


def test_through_mosquitto_nothing_is_lost_to_kills_a_full_disk_or_a_flood(
    ecg_af, guarded, c_node, tmp_path, monkeypatch
):
    samples = np.concatenate([eventful()[0], ecg()])
    served = Served(tmp_path / "ward", "--broker", guarded.url, **account("service"))

    def fill_the_disk():
        limit = served.process.pid, resource.RLIMIT_FSIZE
        resource.prlimit(*limit, (1024, resource.RLIM_INFINITY))
        with joined(guarded, "b", "subnyq/b/down") as client:
            client.publish("subnyq/b/up", b"".join(ecg_af.node().push(ecg(10))))
            until(lambda: "can't be written" in served.get("/health")[1])
        resource.prlimit(*limit, (resource.RLIM_INFINITY,) * 2)

    def flood():
        with joined(guarded, "flood", "subnyq/flood/stored") as client:
            for _ in range(6000):
                client.publish("subnyq/flood/up", bytes(1000))
            listen(client, [], lambda: 'reason="rate"' in served.get("/metrics")[1])

    troubles = {
        0.2: lambda: (served.kill(), served.start()),
        0.4: fill_the_disk,
        0.6: lambda: (guarded.close(), guarded.start()),
        0.75: flood,
    }

    def disturb(_, done):
        for share in [share for share in troubles if share <= done]:
            troubles.pop(share)()

    with closing(served):
        for name, value in account("a").items():
            monkeypatch.setenv(name, value)
        subnyq.send(
            ecg_af, recording(samples), "a", broker=guarded.url, speed=math.inf, progress=disturb
        )
        assert not troubles

        with (
            joined(guarded, "c", "subnyq/c/+") as bridge,
            joined(guarded, "alerts", "subnyq/c/events") as watcher,
        ):
            node, heard, alerts = c_node(ecg_af), [], []

            def carry(packets):
                for packet in packets:
                    receipt = "subnyq/c/stored", receipt_for(packet)
                    while receipt not in heard:  # a new node waits while the flood is shunned
                        bridge.publish("subnyq/c/up", packet)
                        while receipt not in heard and (new := bridge.poll(2)):
                            heard.extend(new)
                    node.receive(b"".join(data for topic, data in heard if topic.endswith("down")))
                    heard.clear()

            carry(node.push(millivolts(readings())))
            carry(node.finish())
            listen(watcher, alerts, lambda: any(b'"ended"' in each for _, each in alerts))
        assert served.stop() == 0, served.said
    result = assert_same_results(ecg_af, tmp_path / "ward" / "a")
    assert (result.summary["duration_s"], result.summary["unreadable_by_reason"]["link"]) == (
        600,
        0,
    )
    assert indexed(tmp_path / "ward", "a") == findings(result)
    of_c = assert_same_results(ecg_af, tmp_path / "ward" / "c")
    assert standing([json.loads(each) for _, each in alerts]) == findings(of_c)
    assert set(of_c.windows.level[of_c.windows.label == "AF"]) == {"96"}


# paho leaves the socket of a failed handshake to the garbage collector.
@pytest.mark.filterwarnings(
    "ignore:.*SSLSocket:pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning"
)
def test_tls_is_verified(tmp_path, monkeypatch):
    if not (MOSQUITTO and shutil.which("openssl")):
        pytest.skip("install mosquitto and openssl")
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    making += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)
    settings = "allow_anonymous true\ncertfile cert.pem\nkeyfile key.pem"

    def echo(host):
        with closing(Client(Broker.at(f"mqtts://{host}:{broker.port}"), ["echo"])) as client:
            client.join(60)
            client.publish("echo", b"1")
            client.publish("echo", b"2")
            listen(client, heard := [], lambda: len(heard) == 2)

    with closing(Mosquitto(tmp_path, settings)) as broker:
        with pytest.raises(subnyq.SubnyqError, match="not trusted"):
            echo("127.0.0.1")
        monkeypatch.setenv("SUBNYQ_MQTT_CA", str(tmp_path / "cert.pem"))
        echo("127.0.0.1")
        with pytest.raises(subnyq.SubnyqError, match="mismatch"):
            echo("localhost")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"broker": "mqtt://broker.invalid"}, "in the clear"),
        ({"broker": "mqtt://me:secret@127.0.0.1"}, "SUBNYQ_MQTT_PASSWORD"),
        ({"broker": "127.0.0.1:1883"}, "write mqtt://"),
        ({"http": "192.0.2.1:80"}, "in the clear"),
        ({"http": "localhost"}, "HOST:PORT"),
        ({"prefix": "ward/#"}, "without wildcards"),
    ],
)
def test_unsafe_options_are_refused_before_anything_is_made(ecg_af, tmp_path, options, message):
    with pytest.raises(subnyq.SubnyqError, match=message) as refusal:
        subnyq.serve(ecg_af, tmp_path / "ward", **options)
    assert "secret" not in str(refusal.value)
    assert not any(tmp_path.iterdir())
