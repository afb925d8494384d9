import pytest

from geoknn.cli.flags import as_flags


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        ("`date_format=`", "--date-format"),
        ("`decimal='comma'`", "--decimal comma"),
        ("`own_sales=True` or `preserve_means=False`", "--own-sales or --no-preserve-means"),
        ("`max_distance_m=500`, `n_jobs=`", "--max-distance 500, --jobs"),
        ("`features=['area', 'lot size']`", "--features area 'lot size'"),
        ("`features=[]`", "--features none"),
        ("`features=['area=COL']`", "--features area=COL"),
        ("`gk.with_location(frame, x=, y=, crs='EPSG:2154')`", "--x --y --crs EPSG:2154"),
        ("`date_format='%d/%m/%Y'`", "--date-format %d/%m/%Y"),
        ("`plain` and a=b, `gk.read(path)`", "`plain` and a=b, `gk.read(path)`"),
    ],
)
def test_keywords_become_flags(python, flags):
    assert as_flags(f"Use {python}.") == f"Use {flags}."
