"""What is drawn is read back from the figure, and compared with figures found another way."""

import io
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats
from typer.testing import CliRunner

import hubbub as hb
from hubbub.cli.app import app
from hubbub.examples.schelling import Schelling
from hubbub.examples.vickrey import Vickrey
from hubbub.examples.wolf_sheep import WolfSheep
from hubbub.view.figures import animation, spaces

NASTY = r"<img src=x onerror=1> $\nope{$"
BLUE, ORANGE = (0, 114, 178), (230, 159, 0)


class Slope(hb.Model):
    default_steps = 3
    a: int = hb.param(1, low=0, high=10)
    b: float = hb.param(0.0, low=0, high=1)
    word: str = hb.param("", doc=NASTY)
    noise: float = 0.0

    def step(self):
        if self.word == "fail":
            raise ValueError
        self.noise = self.random.random()

    @hb.metric
    def exact(self):
        return self.a * self.steps + self.b

    @hb.metric
    def noisy(self):
        return self.a + self.noise

    @hb.metric
    def text(self):
        return self.word


class Walker(hb.Agent):
    team: str = "a"

    def step(self):
        if self.model.steps == self.model.breaks:
            raise ValueError("broken")
        self.model.grid.move(self, (self.pos[0] + 1, self.pos[1]))


class Walk(hb.Model):
    breaks: int = hb.param(0)
    ends: int = 0

    def setup(self):
        self.grid = hb.Grid(8, 5, torus=True, capacity=1)
        self.grid.place(self.add(Walker()), (1, 3))
        self.grid.place(self.add(Walker(team=NASTY)), (4, 0))

    def run_finished(self):
        self.ends += 1


def sweep(vary, **options):
    return hb.sweep(Slope, vary, seed=1, processes=0, progress=False, **options)


@pytest.fixture(scope="module")
def study():
    return sweep({"a": [4, 1, 2], "b": [0.0, 0.5]}, replicates=4)


def color_at(figure, point, image=None):
    image = image or Image.open(io.BytesIO(figure._repr_png_()))
    x, y = figure.axes[0].transData.transform(point)
    return image.convert("RGB").getpixel((int(x), int(image.height - y)))


def band_at(band, x):
    corners = band.get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def texts(things):
    return [each.get_text() for each in things]


def test_each_numeric_metric_gets_a_labelled_panel_and_a_list_shares_one():
    results = Slope(a=2).run(3)
    exact, noisy = results.plot().axes
    assert (exact.get_xlabel(), exact.get_ylabel(), noisy.get_ylabel()) == (
        "step",
        "exact",
        "noisy",
    )
    assert exact.lines[0].get_xydata().tolist() == [[0, 0], [1, 2], [2, 4], [3, 6]]
    (both,) = results.plot(["noisy", "exact"]).axes
    assert texts(both.get_legend().texts) == ["noisy", "exact"]


def test_a_lone_value_shows_as_a_dot():
    assert Slope().run(0).plot("exact").axes[0].lines[0].get_marker() == "o"


def test_runs_that_share_a_users_ax_differ_in_colour_and_leave_its_figure_alone():
    figure = Figure()
    ax = figure.subplots()
    assert all(Slope(a=a).run(2).plot("exact", ax=ax) is figure for a in (1, 2))
    assert len({line.get_color() for line in ax.lines}) == 2
    assert (figure.axes, figure.get_suptitle()) == ([ax], "")


def test_a_band_is_the_t_interval_of_the_replicates(study):
    figure = study.plot("noisy")
    assert texts(figure.legends[0].texts) == ["b = 0", "b = 0.5"]
    assert figure.axes[0].lines[0].get_xdata().tolist() == [1, 2, 4]
    values = study.runs.filter(a=2, b=0.0)["noisy"].to_numpy()
    interval = stats.t.interval(0.95, 3, values.mean(), stats.sem(values))
    assert band_at(figure.axes[0].collections[0], 2) == pytest.approx(interval)
    (ax,) = study.plot_steps("noisy", where={"a": 2, "b": 0.0}).axes
    assert band_at(*ax.collections, 3) == pytest.approx(interval)


def test_where_picks_the_points_whose_course_is_drawn(study):
    figure = study.plot_steps("exact", where={"a": [1, 4], "b": 0.5})
    assert texts(figure.legends[0].texts) == ["a = 4", "a = 1"]
    assert [line.get_ydata()[-1] for line in figure.axes[0].lines] == [12.5, 3.5]


def test_a_heat_map_has_each_mean_under_its_two_values(study):
    ax = study.plot_heatmap("exact").axes[0]
    assert ax.images[0].get_array().tolist() == [[3, 6, 12], [3.5, 6.5, 12.5]]
    assert (ax.get_xlabel(), texts(ax.get_xticklabels())) == ("a", ["1", "2", "4"])
    assert (ax.get_ylabel(), texts(ax.get_yticklabels())) == ("b", ["0", "0.5"])


def test_a_sampled_design_is_drawn_as_dots():
    sampled = sweep(["a", "b"], design="lhs", samples=20)
    (dots,) = sampled.plot_heatmap("exact").axes[0].collections
    assert np.allclose(dots.get_array(), dots.get_offsets() @ [3, 1])
    assert sampled.plot("exact").axes[0].lines[0].get_linestyle() == "None"
    with pytest.raises(hb.InputError, match="where="):
        sampled.plot_steps()


@pytest.mark.filterwarnings("ignore:.*failed")
def test_failed_runs_leave_a_gap_and_are_counted():
    figure = sweep({"word": ["x", "fail"]}).plot("exact")
    assert np.array_equal(figure.axes[0].lines[0].get_ydata(), [3, np.nan], equal_nan=True)
    assert "1 failed" in figure.get_suptitle()


@pytest.mark.parametrize(("method", "column"), [("sobol", "total"), ("morris", "mu_star")])
def test_the_bars_are_the_indices_with_the_largest_on_top(method, column):
    options = {"method": method, "samples": 8, "metrics": "exact", "seed": 1, "processes": 0}
    result = hb.sensitivity(Slope, **options)
    (ax,) = result.plot().axes
    assert texts(ax.get_yticklabels()) == ["b", "a"]
    assert [bar.get_width() for bar in ax.patches[:2]] == sorted(result.indices[column])
    assert "<img" in result._repr_html_()


def test_each_message_is_an_arrow_from_its_sender_to_its_receiver():
    results = Vickrey(values=[80, 420], seed=1, trace_messages=True).run()

    def arrows(**options):
        (ax,) = results.plot_flows(**options).axes
        names, drawn = texts(ax.get_xticklabels()), [a for a in ax.texts if hasattr(a, "xy")]
        return [(names[each.xyann[0]], names[each.xy[0]]) for each in drawn]

    assert arrows() == results.messages.select("sender", "receiver").rows()
    assert arrows(limit=2) == arrows()[:2]
    assert arrows(agent="bidder1") == [("auctioneer", "bidder1"), ("bidder1", "auctioneer")]
    bid = results.messages.filter(id=results.messages["parent"][-1]).row(0, named=True)
    assert arrows(flow=bid["id"]) == [(bid["sender"], "auctioneer"), ("auctioneer", "bidder2")]


@pytest.mark.parametrize("most", [spaces.MOST_OUTLINES, 1], ids=["shapes", "dots"])
def test_agents_and_layers_are_drawn_where_they_are(most, monkeypatch):
    monkeypatch.setattr(spaces, "MOST_OUTLINES", most)
    model = Walk()
    model.run(1)
    model.wet = model.grid.layer(False, bool)
    model.wet[7, 1] = True
    figure = model.plot(color_by="team", space=model.grid)
    assert {color_at(figure, (2, 3)), color_at(figure, (5, 0))} == {BLUE, ORANGE}
    assert color_at(figure, (3, 2)) == color_at(figure, (7, 3)) == (255, 255, 255)
    assert color_at(figure, (7, 1)) != (255, 255, 255)


@pytest.mark.parametrize(
    ("space", "place", "point"),
    [
        (lambda: hb.HexGrid(5, 5), (1, 3), (1.5, 3 * 3**0.5 / 2)),
        (lambda: hb.Continuous(10, 20), (2.5, 17.0), (2.5, 17)),
        (lambda: hb.Continuous(16), (3.0,), (3, 1)),
    ],
)
def test_other_spaces_show_an_agent_at_its_place(space, place, point):
    model = hb.Model()
    model.space = space()
    model.space.place(model.add(hb.Agent()), place)
    model.run(0)
    assert color_at(model.plot(), point) == BLUE


def test_each_frame_shows_its_step_and_the_hooks_run_as_in_a_plain_run(tmp_path):
    model = Walk()
    film = model.animate(tmp_path / "new/walk.gif", 5, every=2, fps=4, color_by="class")
    assert (film.steps, model.ends) == ([0, 2, 4, 5], 1)
    figure = model.plot(color_by="class")
    figure.draw_without_rendering()
    with Image.open(film.path) as gif:
        assert (gif.n_frames, gif.info["duration"]) == (4, 250)
        for frame, step in enumerate(film.steps):
            gif.seek(frame)
            assert [x for x in range(8) if color_at(figure, (x, 3), gif)[0] < 50] == [1 + step]
    assert (model._runner.watchers, model._runner.before_steps) == ([], None)


def test_a_run_of_unknown_length_keeps_evenly_spaced_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "USUAL_FRAMES", 2)
    model = Walk(breaks=10)
    with (
        pytest.raises(ValueError, match="broken"),
        animation.filming(model, tmp_path / "a.gif", None) as film,
    ):
        model.run()
    assert film.steps == [0, 4, 8]
    with Image.open(film.path) as gif:  # though the run failed
        assert gif.n_frames == 3


def test_drawing_never_changes_a_run(engine, tmp_path):
    plain, drawn = (WolfSheep(seed=3, engine=engine, record_every=4) for _ in range(2))
    drawn._repr_html_()
    drawn.animate(tmp_path / "a.gif", 5, every=3)
    drawn.plot(color_by="energy")
    drawn._repr_html_()
    assert drawn.run(5).metrics.equals(plain.run(10).metrics)
    assert drawn.fingerprint() == plain.fingerprint()


def test_a_users_own_plot_and_animate_win(engine):
    class Farmer(hb.Agent):
        def step(self):
            self.model.plot += self.model.animate

    class Farm(hb.Model):
        plot: int
        animate: int = hb.param(2)

        def setup(self):
            self.plot, self.grid = 1, hb.Grid(2, 2)
            self.add(Farmer())

    class Story(hb.Model):
        @hb.metric
        def plot(self):
            return 7

    farm = Farm(animate=3, engine=engine)
    farm.run(2)
    assert farm.plot == 7 == Story().run(1).metrics["plot"][-1]
    assert "<img" in farm._repr_html_()


def test_users_text_stays_text_in_figures_and_notebooks(tmp_path):
    walk, words = Walk(trace_messages=True), sweep({"word": [NASTY, "$a$"], "a": [1, 2]})
    walk.run(0)
    walk.send(walk.add(hb.Agent(), name="$x^$"), NASTY)
    figures = [walk.plot(color_by="team"), walk.results_so_far().plot_flows()]
    figures += [words.plot("exact", x=x) for x in ("a", "word")] + [words.plot_heatmap("exact")]
    for figure in figures:
        figure.savefig(file := io.StringIO(), format="svg")  # a formula like that would raise
        assert "onerror" in file.getvalue() or "src=x" in file.getvalue()

    model = Slope(word=NASTY)
    for thing in model, model.run(2), words:
        parser, tags, shown = HTMLParser(), [], []
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.extend(dict(attributes))
        parser.handle_data = shown.append
        parser.feed(DisplayFormatter().format(thing)[0]["text/html"])
        assert NASTY in shown
        assert "onerror" not in tags


def test_a_notebook_shows_figures_and_leaves_a_new_model_as_it_is():
    model = Schelling(size=10, residents=20)
    assert "<img" not in model._repr_html_()
    assert not model.agents
    shown, _ = DisplayFormatter().format(model.run(1).plot())
    assert shown["image/png"].startswith(b"\x89PNG")


def test_drawing_leaves_pyplot_and_the_settings_alone(tmp_path):
    script = """
import sys, matplotlib
from hubbub.examples.schelling import Schelling
matplotlib.use("svg")
before = dict(matplotlib.rcParams)
town = Schelling(size=10, residents=20)
town.animate("a.gif", 1), town._repr_html_(), town.run(1)._repr_html_()
assert dict(matplotlib.rcParams) == before and "matplotlib.pyplot" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: Slope().run(1).plot("exakt"), "Did you mean 'exact'"),
        (lambda study: Slope().run(1).plot("text"), "no numeric metric 'text'"),
        (lambda study: Walk().run(1).plot(), "@hb.metric"),
        (lambda study: Slope().run(1).plot(ax=Figure()), "one Matplotlib Axes"),
        (lambda study: Slope().run(1).plot_flows(), "trace_messages=True"),
        (lambda study: Slope(trace_messages=True).run(1).plot_flows(), "No message was sent"),
        (lambda study: Vickrey(trace_messages=True).run().plot_flows(agent="bidder"), "Did you"),
        (lambda study: Vickrey(trace_messages=True).run().plot_flows(limit=999), "1 to 200"),
        (lambda study: Walk().plot(), r"run\(0\)"),
        (lambda study: Walk().animate(20), "name of a file"),
        (lambda study: Walk().animate("a.mp4", 1), r"\.gif"),
        (lambda study: Walk().animate("a.gif", 1, every=0), "every must"),
        (lambda study: Walk().animate("a.gif", 1, fps=0), "fps must"),
        (lambda study: Walk().animate("a.gif", -1), "steps must"),
        (lambda study: Walk().animate("a.gif", 1, space="grd"), "Did you mean 'grid'"),
        (lambda study: Walk().animate("a.gif", 1, color_by="teem"), "Did you mean 'team'"),
        (lambda study: study.plot(x="c"), "no varied parameter 'c'"),
        (lambda study: study.plot(ax=Figure().subplots()), "Name one metric"),
        (lambda study: study.plot_steps(where={"a": 9}), "No point"),
        (lambda study: sweep({"a": [1, 2]}).plot_heatmap(), "two parameters"),
    ],
)
def test_a_bad_request_names_the_cure(call, message, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hb.InputError, match=message):
        call(study)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_both_pictures_and_the_run_is_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "run schelling --seed 1 --steps 2 --set size=10 --set residents=50"
    plain = CliRunner().invoke(app, words).stdout.splitlines()
    drawn = CliRunner().invoke(app, f"{words} --plot a/b.PNG --animate c.gif").stdout.splitlines()
    assert drawn[1:-2] == plain[1:]
    with Image.open("a/b.PNG") as plot, Image.open("c.gif") as gif:
        assert (plot.format, gif.n_frames) == ("PNG", 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--plot a.doc", "End it in .png"),
        ("--plot file/a.png", "Cannot write"),
        ("--plot s3://bucket/a.png", "local file"),
        ("--animate a.gif", "no grid, continuous space or network"),
    ],
)
def test_the_command_refuses_a_picture_before_the_first_step(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    done = CliRunner().invoke(app, f"run vickrey {words}")
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr
