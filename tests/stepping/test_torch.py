import copy
import os

import pytest

from jobkit.worker import context
from jobkit.worker.stepping.loop import steps
from tests.stepping.attempts import STOPPED, Call, Fuse, rank, tick

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _imported_before_forking():
    torch.optim.Adam([torch.zeros(1)])  # its first use imports for seconds


def build():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 1))


def bits(model):
    return {name: value.numpy().tobytes() for name, value in model.state_dict().items()}


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return torch.rand(4) + index


def train(workers, own_generator):
    model, scale = build(), torch.ones(1, requires_grad=True)
    optimizer = torch.optim.Adam([*model.parameters(), scale], lr=0.01)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    generator = torch.Generator().manual_seed(1) if own_generator else None
    loader = torch.utils.data.DataLoader(
        Noisy(), batch_size=4, shuffle=True, num_workers=workers, generator=generator
    )
    state = {"model": model, "optimizer": optimizer, "schedule": schedule, "best": None}
    state |= {"generator": generator, "fuse": Fuse()}
    for epoch in steps(3, state, every_s=0):
        for index, batch in steps(enumerate(loader), state, every_s=0):
            tick()
            (model(batch) * scale).square().mean().backward()
            if index % 3 == 2:  # gradients build up over steps
                optimizer.step()
                optimizer.zero_grad()
        schedule.step()
        if epoch == 0:
            state["best"] = copy.deepcopy(model)
    return bits(model), bits(state["best"]), scale.item()


@pytest.mark.parametrize(("workers", "own_generator"), [(0, False), (0, True), (2, False)])
def test_training_resumes_exactly(tmp_path, workers, own_generator):
    expected = Call(tmp_path / "calm", lambda: train(workers, own_generator)).attempt()
    call = Call(tmp_path / "stormy", lambda: train(workers, own_generator))
    assert call.disturbed(seed=6, within=9, kills=not workers) == expected
    assert call.attempts > 3


def test_tensors_keep_their_types_and_shared_memory(tmp_path):
    def make():
        base = torch.arange(6.0)
        odd = [base.bfloat16(), base.to(torch.uint16), torch.empty(0), base.view(2, 3).t()]
        return [base, base[2:], torch.eye(2).to_sparse(), *odd]

    def function():
        state = {}
        for step in steps(2, state):
            tick()
            if step == 0:
                state["tensors"] = make()
        for restored, original in zip(state["tensors"], make(), strict=True):
            torch.testing.assert_close(restored, original, rtol=0, atol=0)
        base, view, *_ = state["tensors"]
        base += 1
        return view.tolist()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=1) is STOPPED
    assert call.attempt() == [3, 4, 5, 6]


@pytest.mark.parametrize("wrap", [lambda loader: loader, enumerate, lambda _: 3])
def test_persistent_workers_are_refused_after_one_step(tmp_path, wrap):
    def function():
        loader = torch.utils.data.DataLoader(range(4), num_workers=1, persistent_workers=True)
        for item in steps(wrap(loader), {}):
            tick()
            if isinstance(item, int):
                list(loader)

    call = Call(tmp_path, function)
    with pytest.raises(ValueError, match="persistent_workers=False"):
        call.attempt()
    assert call.ticks == 1


def test_distributed_training_resumes_exactly(tmp_path):
    def function(every_s):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        meeting = f"file://{tmp_path}/{context.current().attempt}"
        torch.distributed.init_process_group("gloo", meeting, rank=rank(), world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(build())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        torch.manual_seed(rank())
        for _ in steps(150, {"model": model, "optimizer": optimizer}, every_s):
            tick()
            optimizer.zero_grad()
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
        return bits(model)

    expected = Call(tmp_path / "calm", lambda: function(600), ranks=2).attempt()
    call = Call(tmp_path / "stormy", lambda: function(0.03), ranks=2)
    assert call.disturbed(seed=7, within=40, kills=True) == expected
    assert call.attempts > 2


def test_an_expanded_tensor_is_restored(tmp_path):
    def function():
        base = torch.zeros(1)
        state = {"base": base, "wide": base.expand(3)}
        for _ in steps(4, state):
            tick()
            base += 1
        return state["wide"].tolist()

    call = Call(tmp_path, function)
    assert call.attempt(at_tick=2) is STOPPED
    assert call.attempt() == [4, 4, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.eval(),
        lambda model: model[0].bias.requires_grad_(False),
        lambda model: setattr(model[1], "p", 0.1),
    ],
)
def test_what_a_step_changes_beside_the_state_dict_lasts(tmp_path, change):
    def function():
        torch.set_num_threads(1)
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Dropout(0.5))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in steps(5, {"model": model, "optimizer": optimizer}):
            tick()
            if step == 1:
                change(model)
            optimizer.zero_grad()
            model(torch.ones(2)).sum().backward()
            optimizer.step()
        return model[0].bias.tolist()

    call = Call(tmp_path / "stopped", function)
    assert call.attempt(at_tick=3) is STOPPED
    assert call.attempt() == Call(tmp_path / "undisturbed", function).attempt()


class Stream(torch.utils.data.IterableDataset):
    def __len__(self):
        return 8

    def __iter__(self):
        buffer = list(range(8))
        while buffer:
            yield buffer.pop(torch.randint(len(buffer), ()))


def test_a_stream_that_shuffles_with_the_steps_generator_is_refused(tmp_path):
    def function():
        for _ in steps(torch.utils.data.DataLoader(Stream()), {}):
            torch.rand(1)

    with pytest.raises(ValueError, match="a generator of its own"):
        Call(tmp_path, function).attempt()
