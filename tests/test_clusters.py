"""A test that leaves a Dask cluster or client behind fails, and harms no later test."""

import dask
import pytest
from distributed import Client

from tests.clusters import LOOPBACK, leaving_no_cluster


def test_a_client_that_is_left_open_is_closed_and_reported():
    with pytest.raises(pytest.fail.Exception, match="Client"), leaving_no_cluster():
        client = Client(n_workers=0, **LOOPBACK)
    assert client.status == "closed"
    assert dask.config.get("scheduler", None) is None


def test_a_scheduler_that_is_left_set_is_put_back_and_reported():
    with pytest.raises(pytest.fail.Exception, match="scheduler=sync"), leaving_no_cluster():
        dask.config.set(scheduler="sync")
    assert dask.config.get("scheduler", None) is None
