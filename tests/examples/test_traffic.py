"""The traffic simulator, judged by the table of trajectories that it exports."""

import json
import math
import pickle
import random
from itertools import combinations

import polars as pl
import pytest
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.traffic import TOWN, ScenarioError, Traffic, Trajectory

SCHEDULES = ["random", "sequential", "simultaneous", "event"]
STRAIGHT = {"segments": [{"straight": 2000}]}
FAST = {"name": "ego", "ego": True, "at": 0, "speed": 20, "top_speed": 20}
SLOW = {"name": "slow", "at": 60, "speed": 10, "top_speed": 10}


def toml(seconds, roads, participants):
    lines = [f"seconds = {seconds}"]
    for key, rows in ("roads", roads), ("participants", participants):
        for row in rows:
            lines += [f"[[{key}]]", *(f'"{name}" = {json.dumps(row[name])}' for name in row)]
    return "\n".join(lines).replace('": ', '" = ')


@pytest.fixture
def simulate(tmp_path):
    def run(seconds, roads, participants, **options):
        (file := tmp_path / "scene.toml").write_text(toml(seconds, roads, participants))
        table = Traffic(scenario=file, seed=1, **options).run().events[Trajectory]
        assert_physical(table)
        return table

    return run


def track(table, name):
    return table.filter(pl.col("name") == name)


def last(table, name):
    return track(table, name).row(-1, named=True)


def corners(row):
    centre, turn = (
        complex(row["x"], row["y"]),
        complex(math.cos(row["heading"]), math.sin(row["heading"])),
    )
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return [centre + turn * complex(a * row["length"], b * row["width"]) / 2 for a, b in signs]


def overlap(one, other):
    """Cuts one polygon by each side of the other, and sees whether anything is left."""
    for a, b in zip(other, other[1:] + other[:1], strict=True):
        kept = []
        for p, q in zip(one, one[1:] + one[:1], strict=True):
            side_p, side_q = ((p - a) / (b - a)).imag, ((q - a) / (b - a)).imag
            if side_p >= 0:
                kept.append(p)
            if side_p * side_q < 0:
                kept.append(p + (q - p) * side_p / (side_p - side_q))
        one = kept
    return bool(one)


def assert_physical(table):
    """No bodies overlap, at a step or halfway to it, and nobody jumps or brakes too hard."""
    assert table["acceleration"].min() >= -6 - 1e-9 and table["speed"].min() >= 0
    before = {}
    for _, moment in table.group_by("step", maintain_order=True):
        rows = moment.to_dicts()
        now = {row["name"]: (row, corners(row)) for row in rows}
        halfway = []
        for name in now.keys() & before.keys():
            (old, was), (new, shape) = before[name], now[name]
            halfway.append([(p + q) / 2 for p, q in zip(was, shape, strict=True)])
            moved = math.dist((old["x"], old["y"]), (new["x"], new["y"]))
            assert moved == pytest.approx((old["speed"] + new["speed"]) / 10, rel=0.15, abs=1e-6)
        for shapes in [shape for _, shape in now.values()], halfway:
            assert not any(overlap(*pair) for pair in combinations(shapes, 2)), rows
        before = now


def test_the_overlap_check_sees_a_cross_and_a_near_miss():
    def car(x, y, heading):
        return corners({"x": x, "y": y, "heading": heading, "length": 4, "width": 2})

    assert overlap(car(0, 0, 0), car(0, 0, math.pi / 2))
    assert overlap(car(0, 0, 0), car(2.9, 0, math.pi / 2))
    assert not overlap(car(0, 0, 0), car(3.1, 0, math.pi / 2))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_lone_car_speeds_up_to_its_limit(simulate, schedule):
    car = {"name": "ego", "at": 0, "speed": 10, "acceleration": 2, "top_speed": 14}
    end = last(simulate(5, [STRAIGHT], [car], schedule=schedule), "ego")
    assert (end["seconds"], end["x"], end["speed"]) == pytest.approx((5, 66, 14))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_fast_car_overtakes_and_returns_to_its_lane(simulate, schedule):
    table = simulate(15, [STRAIGHT], [FAST, SLOW], schedule=schedule)
    ego, slow = last(table, "ego"), last(table, "slow")
    assert ego["x"] > slow["x"] + 4.5
    assert (ego["y"], ego["heading"], ego["lane"]) == (slow["y"], 0, 1)
    assert track(table, "ego")["y"].max() > 1.7
    assert track(table, "slow")["speed"].min() == 10  # it was not cut up


@pytest.mark.parametrize(
    "blocker",
    [{"kind": "obstacle", "at": 500, "length": 1000}, {"at": 60, "speed": 10, "top_speed": 10}],
)
def test_it_follows_if_the_other_lane_is_blocked(simulate, blocker):
    table = simulate(30, [STRAIGHT], [FAST, SLOW, blocker | {"lane": 2}])
    ego = track(table, "ego")
    assert ego["speed"].tail(10).to_list() == pytest.approx([10] * 10)
    assert ego["lane"].max() == 1
    assert 10 < last(table, "slow")["x"] - ego["x"][-1] < 30


def test_it_waits_behind_an_obstacle_for_traffic_to_pass_and_then_pulls_out(simulate):
    others = [{"kind": "obstacle", "at": 110}, FAST | {"at": 50, "lane": 2}]
    table = simulate(20, [STRAIGHT], [{"name": "parked", "at": 101.5}, *others])
    assert track(table, "ego")["speed"].min() == 20
    assert last(table, "parked")["x"] > 150 and last(table, "parked")["lane"] == 1


def test_a_car_stops_short_of_a_closed_road(simulate):
    barrier = {"kind": "obstacle", "at": 100, "length": 0.1}
    end = last(simulate(25, [STRAIGHT | {"lanes": 1}], [FAST, barrier]), "ego")
    assert end["speed"] == 0 and 90 < end["x"] < 97.7


def test_a_car_brakes_for_a_pedestrian_who_crosses(simulate, capsys):
    walker = {"name": "walker", "kind": "pedestrian", "at": 100, "crosses": True, "waits": 2}
    table = simulate(20, [STRAIGHT | {"lanes": 1}], [FAST, walker])
    assert track(table, "ego")["speed"].min() < 18 and last(table, "ego")["x"] > 200
    assert track(table, "walker").filter(pl.col("seconds") <= 2)["y"].n_unique() == 1
    assert "walker has crossed" in capsys.readouterr().out


def test_at_a_crossing_the_later_road_gives_way(simulate):
    road = {"lanes": 1, "segments": [{"straight": 160}]}
    roads = [road | {"name": "major", "x": -80}, road | {"name": "minor", "y": -80, "heading": 90}]
    cars = [{"name": name, "road": name, "at": 0, "speed": 14} for name in ("minor", "major")]
    table = simulate(60, roads, cars)
    assert track(table, "major")["speed"].min() == 14
    assert last(table, "major")["seconds"] < last(table, "minor")["seconds"] < 20


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_a_bend_is_a_circle_that_is_driven_at_the_true_speed(simulate, side, sign):
    road = {"x": -5, "y": 7, "segments": [{side: 180, "radius": 30}]}
    table = simulate(60, [road], [SLOW | {"at": 0}])
    radius = 30 + sign * 1.75  # of the right lane
    assert len(table) == math.ceil(math.pi * radius / 2)
    for row in table.to_dicts():
        angle = 10 * row["seconds"] / radius
        circle = -5 + radius * math.sin(angle), 7 + sign * (30 - radius * math.cos(angle))
        assert (row["x"], row["y"], row["heading"]) == pytest.approx((*circle, sign * angle))


def random_scene(draw):
    roads = []
    for number in range(draw.randint(1, 3)):  # all head for (0, 0), where they cross
        heading = 110 * number + draw.uniform(-20, 20)
        bend = {
            draw.choice(["left", "right"]): draw.uniform(20, 200),
            "radius": draw.uniform(15, 60),
        }
        x, y = -50 * math.cos(math.radians(heading)), -50 * math.sin(math.radians(heading))
        segments = [{"straight": 70}, bend, {"straight": 60}]
        roads.append(
            {"x": x, "y": y, "heading": heading, "lanes": draw.randint(1, 3), "segments": segments}
        )
    participants = []
    for _ in range(8):
        kind = draw.choice(["car"] * 5 + ["cyclist", "pedestrian", "obstacle"])
        road = draw.randrange(len(roads))
        row = {"kind": kind, "road": f"road{road + 1}", "at": draw.uniform(0, 100)}
        if kind == "car":
            top, length = draw.uniform(5, 35), draw.choice([3.5, 4.5, 12])
            row |= {"top_speed": top, "speed": draw.uniform(0, top), "length": length}
        if kind == "pedestrian":
            row |= {"crosses": True, "waits": draw.uniform(0, 4)}
        else:
            row["lane"] = draw.randint(1, roads[road]["lanes"])
        participants.append(row)
    return roads, participants


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_bodies_never_overlap_in_random_scenes(simulate, schedule):
    draw, tables = random.Random(schedule), []
    while len(tables) < 6:
        try:
            tables.append(simulate(10, *random_scene(draw), schedule=schedule))
        except ScenarioError as error:
            assert "Move them apart" in str(error)
    cars = pl.concat(tables).filter(pl.col("kind") == "car")
    assert cars["speed"].mean() > 5 and cars["acceleration"].min() < -5.9


@pytest.mark.parametrize("distance", [850, 857, 864, 871])
def test_cars_that_meet_head_on_do_not_both_take_the_last_room_to_stop(simulate, distance):
    """At this speed 3 s of prediction is too little, so only the safety rule keeps them apart."""
    road = STRAIGHT | {"lanes": 1}
    roads = [road | {"name": "east"}, road | {"name": "west", "x": distance, "heading": 180}]
    cars = [{"name": n, "road": n, "at": 0, "speed": 70, "top_speed": 70} for n in ("east", "west")]
    table = simulate(14, roads, cars)
    assert 4.5 < last(table, "west")["x"] - last(table, "east")["x"] < 30


def test_every_schedule_gives_the_same_trajectories():
    options = [{"schedule": each} for each in SCHEDULES] + [
        {"schedule": "simultaneous", "threads": 2}
    ]
    first, *others = [Traffic(seed=1, **each).run(60).events[Trajectory] for each in options]
    assert all(table.equals(first) for table in others)


def test_spread_varies_the_trajectories_by_seed():
    one, again, other = (Traffic(seed=s, spread=0.3).run(15).events[Trajectory] for s in (1, 1, 2))
    assert one.equals(again) and not one.equals(other)
    assert_physical(other)


def test_the_space_and_the_heading_field_show_what_the_table_does():
    model = Traffic(seed=1)
    for row in model.run(20).events[Trajectory].filter(step=20).to_dicts():
        each = model.agents[row["name"]]
        x, y = model.ground.position(each)
        assert (x + model.origin[0], y + model.origin[1]) == pytest.approx((row["x"], row["y"]))
        assert each.heading == row["heading"]
        held = [
            getattr(each, name) for name in ("body", "state", "plan", "claim", "escape", "near")
        ]
        assert pickle.loads(pickle.dumps(held))[1:] == held[1:]


def test_the_bundled_town_ends_by_itself_and_exports_its_trajectories(tmp_path):
    done = CliRunner().invoke(app, ["run", "traffic", "--out", str(tmp_path / "out")])
    assert done.exit_code == 0 and "ego pulls out into lane 2" in done.stdout
    assert "ego reaches the end of the road" in done.stdout
    table = hb.Results.load(tmp_path / "out").events["Trajectory"]
    assert set(table["kind"]) == {"car", "cyclist", "pedestrian", "obstacle"}
    assert set(table.filter("ego")["name"]) == {"ego"}
    assert_physical(table)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_run(tmp_path, encoding):
    text = TOWN.read_text().replace('"cyclist"\nat', '"Cyclist"\nat').replace("\n", "\r\n")
    (file := tmp_path / "my town.toml").write_bytes(text.encode(encoding))
    tables = [Traffic(scenario=each).run(3).events[Trajectory] for each in ("", str(file))]
    assert tables[0].equals(tables[1])


SCENE = """\
seconds = 5
[[roads]]
name = "main"
segments = [
    { straight = 100 },
    { left = 90, radius = 30 },
]
[[participants]]
name = "ann"
at = 0
speed = 10
ego = true
[[participants]]
name = "bob"  # at = 1
at = 50
"""


@pytest.mark.parametrize(
    ("old", "new", "place", "cause"),
    [
        ("speed = 10", "speed = 10,5", "line 11", "not valid TOML"),
        ("speed = 10", "sped = 10", "line 11, participant 1 (ann)", "Did you mean 'speed'?"),
        ("speed = 10", 'speed = "10 m/s"', "line 11", "number from 0 to 70, not '10 m/s'"),
        ("speed = 10", "speed = nan", "line 11", "not nan"),
        ("speed = 10", "speed = true", "line 11", "not True"),
        ("speed = 10", "speed = 20", "line 11", "above top_speed"),
        ("speed = 10", "speed = 10\nwaits = 1", "line 12", "stands still"),
        ("seconds = 5", "seconds = -5", "line 1:", "from 0.2"),
        ("seconds = 5", "second = 5", "line 1:", "Did you mean 'seconds'?"),
        ("[[roads]]", "[[road]]", "line 2:", "Did you mean 'roads'?"),
        ("[[roads]]", "[roads]", "line 2:", "begin with [[roads]]"),
        ("radius = 30", "radius = 3", "line 6, road 1 (main), segment 2", "from 5.5"),
        (", radius = 30", "", "line 6, road 1 (main), segment 2", "a bend as"),
        ("straight = 100", "straight = 1e5", "line 4", "at most 100000 m"),
        ("at = 50", "at = 500", "line 15, participant 2 (bob)", "from 0 to 147.124"),
        ("at = 50", "", "line 13", "at is missing"),
        ("at = 50", "at = 4", "line 15", "overlaps ann"),
        ("at = 50", "at = 10", "line 15", "even if both braked"),
        ("at = 50", "at = 50\nlane = 3", "line 16", "from 1 to 2, not 3"),
        ("at = 50", "at = 50\nroad = 'mian'", "line 16", "Did you mean 'main'?"),
        ("at = 50", "at = 50\nkind = 'tram'", "line 16", "Choose from: car, cyclist"),
        ("at = 50", "at = 50\nego = true", "line 16", "ann is the ego car"),
        ("at = 50", "at = 50\ncrosses = true", "line 16", "no setting 'crosses'"),
        ('"bob"', '"ann"', "line 14", "'ann' is taken"),
        ('"bob"', '"all"', "line 14", "'all' is taken"),
        ('"bob"', '"=1+1"', "line 14", "letters, digits"),
        ('"bob"', '"böb"', "line 14", "not UTF-8"),
        (SCENE, "", "scene.toml:", "from 1 to 100 roads"),
        (SCENE, "#" * 1_000_001, "scene.toml:", "at most 1,000,000 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_scenario_is_refused_with_the_place_and_the_cause(
    tmp_path, old, new, place, cause
):
    (file := tmp_path / "scene.toml").write_bytes(SCENE.replace(old, new).encode("latin-1"))
    with pytest.raises(hb.InputError) as refusal:
        Traffic(scenario=file).run()
    message = str(refusal.value)
    assert message.startswith(str(file)) and place in message and cause in message


@pytest.mark.parametrize("name", ["missing.toml", "."])
def test_the_command_reports_an_unreadable_file_in_one_line(tmp_path, name):
    done = CliRunner().invoke(app, ["run", "traffic", "--set", f"scenario={tmp_path / name}"])
    assert done.exit_code == 1 and done.stderr.count("\n") == 1
    assert str(tmp_path / name) in done.stderr and "path of a TOML file" in done.stderr


def test_seconds_at_the_end_of_a_file_is_sent_to_the_top(tmp_path):
    (tmp_path / "late.toml").write_text(TOWN.read_text() + "seconds = 5\n")
    with pytest.raises(hb.InputError, match="Move it to the top"):
        Traffic(scenario=str(tmp_path / "late.toml")).run()
