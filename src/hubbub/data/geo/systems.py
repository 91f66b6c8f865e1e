"""Settles which coordinate system a source's numbers are in, and converts between systems."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats
from hubbub.data.geo.files import Foreign, library

LONLAT = "EPSG:4326"
RADIUS = 6_371_000.0
SWAP = "Longitude (or easting) comes first, as x: swap them."
_FAR = 500_000  # metres; countries stretch a zone some way past its stated area
_SAME = 3e-5  # degrees, or about 3 m: the datums that pass for WGS84 differ by less


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> Foreign:
    return library("pyproj").Transformer.from_crs(source, target, always_xy=True)


def converted(points: Floats, source: str, target: str) -> Floats:
    """A point that cannot be converted is infinite."""
    x, y = points.T
    if len(points) == 1:  # pyproj would take arrays of one for scalars, which NumPy warns of
        return np.array([transformer(source, target).transform(x[0], y[0])])
    return np.column_stack(transformer(source, target).transform(x, y))


def is_degrees(crs: str) -> bool:
    return bool(library("pyproj").CRS(crs).axis_info[0].unit_name.lower().startswith("degree"))


def is_projected(crs: object) -> bool:
    return bool((text := _parsed(crs)) and library("pyproj").CRS(text).is_projected)


def metres_in_unit(crs: str) -> float:
    """For an angle, at the equator."""
    factor = float(library("pyproj").CRS(crs).axis_info[0].unit_conversion_factor)
    return factor if is_projected(crs) else factor * RADIUS


def period_of(crs: str) -> float | None:
    """How much x grows once round the globe, if it goes by longitude alone, as in Mercator's."""
    if not is_projected(crs):
        return round(math.tau * RADIUS / metres_in_unit(crs), 6)
    probes = np.array([(lon, lat) for lat in (0, 40) for lon in (-135, -45, 45, 135)], float)
    xs = np.sort(converted(probes, LONLAT, crs)[:, 0].reshape(2, 4))
    if not np.isfinite(xs).all():
        return None
    steps = np.diff(xs)
    return float(4 * steps[0, 0]) if np.allclose(steps, steps[0, 0], 1e-9) else None


def settled(
    stated: object,
    given: object,
    points: Floats,
    label: str,
    row: Callable[[int], str] | None = None,
) -> str:
    """The system of `points`, from what the source has `stated` and the user has `given`.

    `row` says what to call a point, if each is a row.
    """
    if not np.isfinite(points).all():
        raise InputError(f"{label} has coordinates that are NaN or infinite. Drop those rows.")
    own, chosen = _parsed(stated), _parsed(given)
    if given is not None and chosen is None:
        raise InputError(
            f'crs={given!r:.100} names no projection of the Earth. Give a code like "EPSG:32635".'
        )
    x, y = np.abs(points).max(axis=0)
    could_be_degrees = x <= 360 and y <= 90
    if own and chosen and not could_be_degrees and is_degrees(own):
        own = None  # GeoJSON claims degrees, whatever is in it
    if not (crs := own or chosen):
        guess = f'crs="{LONLAT}" if they are' if could_be_degrees else "they are not"
        raise InputError(
            f"{label} does not say which projection it is in. Give the one that its maker names, "
            f'as in crs="EPSG:32635". Its numbers start at {spelt(points[0])}: {guess} longitude '
            "and latitude."
        )
    if is_degrees(crs) and not could_be_degrees:
        index = int(np.abs(points[:, int(y > 90)]).argmax())
        worst, where = spelt(points[index]), row(index) if row else label
        if x <= 90 and y <= 180:
            raise InputError(
                f"{where} has a latitude past 90, at {worst}, so its longitude and latitude seem "
                f"to be swapped. {SWAP}"
            )
        raise InputError(
            f"{where} is said to be in degrees, but {worst} cannot be. Drop it if it is a stray "
            'row, or else give the true projection, as in crs="EPSG:32635".'
        )
    sample = points[:: len(points) // 100 + 1]
    lonlat = converted(sample, crs, LONLAT)
    if own and chosen and not np.allclose(lonlat, converted(sample, chosen, LONLAT), 0, _SAME):
        raise InputError(
            f"{label} says that it is in {_title(own)}, but crs= says {_title(chosen)}. Leave crs= "
            "out: it is for a source that names none. If the source is wrong, correct it with "
            "GeoPandas' set_crs(..., allow_override=True)."
        )
    if not own and could_be_degrees and 0 < np.ptp(points, axis=0).max() < 2:
        _refuse_as_metres(crs, label)
    if not np.isfinite(lonlat).all():
        raise nowhere(label, crs)
    if not own:
        _check_area_of_use(crs, lonlat, label)
    return crs


def nowhere(label: str, crs: str) -> InputError:
    return InputError(
        f"{label} has coordinates that are nowhere on Earth in {_title(crs)}. Find out which "
        "projection it is really in, and drop any stray rows."
    )


def spelt(point: Floats) -> str:
    return f"({point[0]:.9g}, {point[1]:.9g})"


def _parsed(crs: object) -> str | None:
    """None also for a system that is tied to no place, as a drawing's is."""
    pyproj = library("pyproj")
    try:
        found = pyproj.CRS.from_user_input(crs)
        if not (found.is_geographic or found.is_projected) or found.name.startswith("Undefined"):
            return None
        text = str(found.to_string())
        transformer(text, LONLAT)
    except pyproj.exceptions.ProjError:
        return None
    return text


def _title(crs: str) -> str:
    name = library("pyproj").CRS(crs).name
    return f"{crs} ({name})" if len(crs) < 20 else f"{crs:.80}" if name == "unknown" else name


def _refuse_as_metres(crs: str, label: str) -> None:
    if not is_degrees(crs):
        raise InputError(
            f"In {_title(crs)}, {label} would be under 2 m across. Its numbers look like longitude "
            f'and latitude: give crs="{LONLAT}".'
        )


def _check_area_of_use(crs: str, lonlat: Floats, label: str) -> None:
    if not (area := library("pyproj").CRS(crs).area_of_use):
        return
    lon, lat = lonlat.T
    width = (area.east - area.west) % 360 or 360
    across = np.abs((lon - area.west - width / 2 + 180) % 360 - 180) - width / 2
    along = np.maximum(area.south - lat, lat - area.north)
    beyond = np.maximum(across * np.cos(np.radians(lat)), along)
    if (gap := math.radians(beyond.min()) * RADIUS) > _FAR:
        raise InputError(
            f"With crs={_title(crs)}, {label} would lie at longitude {lon[0]:.2f}, latitude "
            f"{lat[0]:.2f}, {gap / 1000:,.0f} km outside the area that this projection is for. "
            "Give the projection that its maker names, and check that x and y are not swapped."
        )
