"""Small maps for tests, drawn in metres from a corner in Helsinki."""

import geopandas
import numpy as np
import shapely

UTM = "EPSG:32635"
CORNER = np.array([385_000.0, 6_672_000.0])


def frame_of(shapes, crs=UTM, **columns):
    moved = shapely.transform(np.array(shapes, object), lambda xy: xy + CORNER)
    return geopandas.GeoDataFrame(columns, geometry=moved, crs=UTM).to_crs(crs)


def lines_of(*lines, crs=UTM, **columns):
    return frame_of(list(map(shapely.LineString, lines)), crs, **columns)


def districts(crs=UTM):
    """One with a hole and drawn clockwise, and one in two parts."""
    ring = shapely.box(0, 0, 2000, 3000).difference(shapely.box(500, 500, 900, 900))
    isles = shapely.MultiPolygon(
        [shapely.box(2000, 0, 4000, 1000), shapely.box(2500, 2000, 3000, 3000)]
    )
    return frame_of([ring, isles], crs, name=["Töölö", "Isles"], people=[120, 45])


def swapped(frame):
    return frame.set_geometry(frame.geometry.transform(lambda xy: xy[:, ::-1]))


def saved(frame, path, **options):
    frame.to_file(path, **options)
    return path
