"""A map's own projection: azimuthal equidistant about its centre, so in true metres."""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from hubbub.core.errors import InputError
from hubbub.data.geo.arrays import Floats, Projection
from hubbub.data.geo.files import warn
from hubbub.data.geo.systems import LONLAT, RADIUS, SWAP, converted, nowhere, transformer

_DECIMALS = 3  # millimetres, which hide the last bits in which machines differ
_FARTHEST = 18_000_000  # metres; at 20,000 km, one place is the whole rim of the map


def from_lonlat(projection: Projection, lon: float, lat: float) -> tuple[float, float]:
    if not (isinstance(lon, Real) and isinstance(lat, Real)):
        raise InputError(f"A longitude and a latitude are numbers, not {lon!r} and {lat!r}.")
    if not (abs(lon) <= 360 and abs(lat) <= 90):
        cure = SWAP if abs(lon) <= 90 and abs(lat) <= 180 else "Give both in degrees."
        raise InputError(f"There is no place at longitude {lon}, latitude {lat}. {cure}")
    x, y = transformer(LONLAT, projection.crs).transform(lon, lat)
    x, y = round(x * 1000) / 1000, round(y * 1000) / 1000  # as NumPy rounds
    if not (0 <= x <= projection.extent[0] and 0 <= y <= projection.extent[1]):
        refuse_swapped(projection, np.array([[lon, lat]]), LONLAT, f"({lon}, {lat})")
        raise InputError(
            f"This place is {whereabouts(projection, np.array([[x, y]]))}. Check it, or make the "
            "map larger with margin=."
        )
    return x, y


def to_lonlat(projection: Projection, x: float, y: float) -> tuple[float, float]:
    lon, lat = transformer(projection.crs, LONLAT).transform(x, y)
    return round(lon, 9), round(lat, 9)  # a tenth of a millimetre


def placed(projection: Projection, points: Floats, crs: str) -> Floats:
    """The positions on a map of a source's `points`."""
    # By way of degrees, so that every map shifts a datum alike.
    return converted(converted(points, crs, LONLAT), LONLAT, projection.crs).round(_DECIMALS)


def unplaced(projection: Projection, xy: Floats, crs: str) -> Floats:
    return converted(converted(xy, projection.crs, LONLAT), LONLAT, crs)


def is_on(projection: Projection, xy: Floats) -> NDArray[np.bool_]:
    return np.asarray(((xy >= 0) & (xy < projection.extent)).all(axis=1))


def refuse_swapped(projection: Projection, points: Floats, crs: str, label: str) -> None:
    """For `points` that are off the map."""
    if is_on(projection, placed(projection, points[:, ::-1], crs)).any():
        raise InputError(
            f"{label} is off the map, but would be on it with longitude and latitude swapped. "
            f"{SWAP}"
        )


def whereabouts(projection: Projection, xy: Floats) -> str:
    """Where the nearest of some positions off the map is, and where the map is."""
    extent = np.array(projection.extent)
    gaps = np.hypot(*(xy - xy.clip(0, extent)).T)
    gap = gaps.min()
    far = f"{gap / 1000:,.0f} km" if gap > 10_000 else f"{math.ceil(gap):,} m"
    here, centre = (
        "longitude {:.5f}, latitude {:.5f}".format(*to_lonlat(projection, *each))
        for each in (xy[gaps.argmin()], extent / 2)
    )
    return f"at {here}, {far} off the map, whose centre is at {centre}"


def fitted(points: Floats, crs: str, label: str, margin: float = 0.0) -> Projection:
    """The projection of a map that just holds `points`."""
    if not isinstance(margin, Real) or not 0 <= margin < _FARTHEST:
        raise InputError(f"margin= takes a number of metres, 0 or more, not {margin!r:.60}.")
    lonlat = converted(points, crs, LONLAT)
    if not np.isfinite(lonlat).all():
        raise nowhere(label, crs)
    lon, lat = _centre(lonlat)
    centred = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84 +units=m"
    xy = converted(lonlat, LONLAT, centred).round(_DECIMALS)
    reach = float(np.hypot(*xy.T).max() + margin)
    if not reach < _FARTHEST:
        raise InputError(
            f"{label} goes most of the way round the Earth, so no flat map has its distances. "
            "Clip it to the region that you need, and drop any stray rows."
        )
    # Distances from the centre are true. Those around it are stretched by this much.
    if (stretch := 1 / np.sinc(reach / RADIUS / math.pi) - 1) > 0.01:
        warn(
            f"{label} reaches {reach / 1000:,.0f} km from its centre, so distances near its edge "
            f"can be {stretch:.1%} too long. If that matters, clip it to a smaller region."
        )
    origin = np.ceil(1 + margin - xy.min(axis=0))
    width, height = np.ceil(xy.max(axis=0) + origin + 1 + margin).tolist()
    return Projection(f"{centred} +x_0={origin[0]:.0f} +y_0={origin[1]:.0f}", crs, (width, height))


def framed(
    projection: Projection | None, points: Floats, crs: str, label: str
) -> tuple[Projection, Floats]:
    """The given projection or else one that fits, and the positions in it. Some may be off it."""
    projection = projection or fitted(points, crs, label)
    xy = placed(projection, points, crs)
    if not np.isfinite(xy).all():
        raise nowhere(label, crs)
    if not is_on(projection, xy).any():
        refuse_swapped(projection, points, crs, label)
    return projection, xy


def _centre(lonlat: Floats) -> tuple[float, float]:
    """That of the bounding box, which is on the far side from the widest gap in longitude."""
    lons, lats = np.sort(lonlat[:, 0].round(7) % 360), lonlat[:, 1].round(7)
    gaps = np.diff(lons, append=lons[0] + 360)
    lon = (lons[gaps.argmax()] + gaps.max() / 2) % 360 - 180
    return round(float(lon), 2) + 0.0, round(float(lats.min() + lats.max()) / 2, 2) + 0.0
