from types import SimpleNamespace

import pandas as pd
import pytest

from co2_opinf.oco2.published import default_train_count, is_paper_setup

DAYS = pd.date_range("2015-01-01", "2021-10-30").strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    "absent", [[], ["2016-11-27"], ["2021-03-01"], ["2015-01-01", "2020-06-22", "2021-10-30"]]
)
def test_the_papers_days_are_split_at_its_date_though_some_are_absent(absent):
    days = DAYS.drop(absent)
    count = default_train_count(len(days), days.__getitem__)
    assert days[count] == DAYS[2000]

    class Granules(list):
        product, label = "day", list.__getitem__
        grid = SimpleNamespace(is_synthetic=False, shape=(361, 576))

    assert is_paper_setup(Granules(days), count) and not is_paper_setup(Granules(days), count + 1)


@pytest.mark.parametrize(("start", "step"), [("2015-01-11", "D"), ("2015-01-01", "6h")])
def test_other_records_are_split_at_the_papers_share(start, step):
    times = pd.date_range(start, periods=2495, freq=step).astype(str)
    assert default_train_count(len(times), times.__getitem__) == 2000
