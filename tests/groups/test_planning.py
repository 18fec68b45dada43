"""From what scontrol prints to what sbatch is asked."""

import pickle
import shlex
import time

import pytest

import jobkit
from jobkit import PlacementGroup
from jobkit.groups import planning, submitting
from jobkit.placement import ImpossibleError
from jobkit.slurm import inventory
from jobkit.store import choices
from jobkit.units import MIB
from tests.waiting import wait_until

CPU = {"CPU": 1}
NODES = """\
NodeName=c1 CPUTot=8 AvailableFeatures=rack1 Gres=(null) RealMemory=16000 State=IDLE Partitions=main,a
NodeName=c2 CPUTot=8 AvailableFeatures=rack1 Gres=(null) RealMemory=16000 State=MIXED Partitions=main,b
NodeName=c3 CPUTot=8 AvailableFeatures=rack3,old Gres=(null) RealMemory=16000 State=IDLE+DRAIN Partitions=main Reason=bad fan State=IDLE
NodeName=g1 CPUEfctv=30 CPUTot=32 AvailableFeatures=rack2 Gres=gpu:a100:4(S:0,1),nvme:2K OS=Linux 5 RealMemory=65000 MemSpecLimit=1000 State=IDLE+CLOUD+POWERED_DOWN Partitions=main,big
NodeName=g2 CPUTot=32 AvailableFeatures=rack2,old Gres=gpu:v100:4 RealMemory=64000 State=ALLOCATED Partitions=main,big
NodeName=x1 CPUTot=128 AvailableFeatures=(null) Gres=(null) RealMemory=9000 State=IDLE Partitions=huge
"""  # noqa: E501
PARTITIONS = """\
PartitionName=a AllowGroups=ALL Default=NO MaxTime=01:00:00 State=UP
PartitionName=main AllowGroups=ALL Default=YES MaxTime=UNLIMITED State=UP
PartitionName=b State=UP
PartitionName=big State=UP
PartitionName=huge State=UP
"""
CONFIG = "DefMemPerCPU            = 500\nSLURM_VERSION           = 24.11.5\n"
USER = inventory.User({"lab"}, "vision", is_root=False)


@pytest.fixture
def executor(folder, mocker, monkeypatch):
    monkeypatch.delenv("SBATCH_PARTITION", raising=False)
    mocker.patch.object(inventory, "_listings", return_value=[NODES, PARTITIONS, CONFIG])
    return jobkit.AutoExecutor(folder, "slurm", feature_labels={"rack": "rack*"})


def request(executor, bundles, *strategy, **options):
    return executor.plan(PlacementGroup(bundles, *strategy, **options)).choice.components


def partitions_in_turn(executor, group=None):
    target = executor.options(start_within_min=1)._target()
    target = submitting.with_group(target, group) if group else target
    found = planning.choose(target.parameters, "slurm", "", target.root)
    return [choice.components[0]["partition"] for choice in found]


def test_a_node_gives_its_resources_and_labels():
    nodes = inventory.parse(NODES, PARTITIONS, {"feature_labels": {"rack": "rack*"}}, USER).nodes
    assert nodes[3].resources.amounts() == {
        "CPU": 30,
        "memory": 64000 * MIB,
        "GPU": 4,
        "nvme": 2048,
    }
    assert nodes[3].labels == {"gpu": "a100", "rack2": "true", "rack": "rack2"}
    assert [node.name for node in nodes if not node.is_usable] == ["c3"]


@pytest.mark.parametrize(
    ("fields", "is_open"),
    [
        ("State=DOWN", False),
        ("State=DRAIN", False),
        ("AllowGroups=staff", False),
        ("AllowGroups=staff,lab", True),
        ("AllowAccounts=speech", False),
        ("AllowAccounts=speech,vision", True),
        ("DenyAccounts=vision", False),
        ("AllowQos=high", False),
        ("RootOnly=YES", False),
        ("ReqResv=YES", False),
        ("MaxTime=00:59:00", False),
        ("MaxTime=1-00:00:00", True),
    ],
)
def test_partitions_that_are_closed_to_the_job(fields, is_open):
    found = inventory.parse("", f"PartitionName=p {fields}", {"time": 60, "qos": "low"}, USER)
    assert (not found.closed["p"]) == is_open


def test_it_asks_for_the_summed_bundles_rounded_up_and_names_no_host(executor):
    bundles = [{"CPU": 1.2, "GPU": 0.6, "memory": "1G"}] * 2 + [{"GPU": 0.6, "nvme": 5}]
    assert request(executor, bundles, "STRICT_PACK") == [
        {
            "partition": "main",
            "nodes": "1",
            "ntasks-per-node": "1",
            "cpus-per-task": "3",
            "mem": "2048MB",
            "gres": "gpu:3,nvme:5",
        }
    ]


@pytest.mark.parametrize(
    ("bundles", "cpus"),
    [
        ([{"CPU": 4}, {"CPU": 4}], ["4"]),
        ([{"CPU": 4}, {"CPU": 3}], ["4"]),
        ([{"CPU": 8}, {"CPU": 1}], ["8", "1"]),
        ([{"CPU": 2}, {"CPU": 2, "GPU": 1}], ["2", "2"]),
        ([{"GPU": 2}, {"GPU": 1}], ["1", "1"]),
        ([{"CPU": 9}, {"CPU": 9}, {"CPU": 8}], ["9", "8"]),  # only two nodes have 9
    ],
)
def test_one_ordinary_job_only_where_padding_is_cheap(executor, bundles, cpus):
    assert [c["cpus-per-task"] for c in request(executor, bundles, "STRICT_SPREAD")] == cpus


def test_the_choosiest_component_comes_first(executor):
    first, second = request(executor, [CPU, {"GPU": 1}], "STRICT_SPREAD")
    assert (first.get("gres"), second.get("gres")) == ("gpu:1", None)


@pytest.mark.parametrize(
    ("bundle", "selector", "expected"),
    [
        ({"GPU": 1}, {"gpu": "v100"}, {"gres": "gpu:v100:1"}),
        ({"GPU": 1}, {"gpu": "!v100"}, {"gres": "gpu:1", "exclude": "g2"}),
        (CPU, {"gpu": "a100"}, {"exclude": "c1,c2,c3,g2"}),
        (CPU, {"old": "true", "rack": "rack2"}, {"constraint": "old&rack2"}),
        (CPU, {"old": "!true"}, {"exclude": "c3,g2"}),
        (CPU, {"rack": "in(rack1,rack3)"}, {"exclude": "g1,g2"}),
        (CPU, {"partition": "big"}, {"partition": "big"}),
    ],
)
def test_labels_become_constraints_typed_gres_or_exclusions(executor, bundle, selector, expected):
    plain = {"partition": "main", "nodes": "1", "ntasks-per-node": "1", "cpus-per-task": "1"}
    assert request(executor, [bundle], label_selectors=[selector]) == [plain | expected]


def test_the_users_own_constraint_and_exclusions_hold(executor):
    choosy = executor.options(constraint="rack2", exclude="g1")
    plan = choosy.plan(PlacementGroup([CPU], label_selectors=[{"old": "true"}]))
    assert [node_type.labels["gpu"] for node_type in plan.node_types] == ["v100"]
    assert "--constraint=rack2" in plan.request.split()
    assert "--exclude=g1,c1,c2" in plan.request


def test_a_node_in_several_partitions_counts_once(executor):
    with pytest.raises(ImpossibleError, match=r"(?s)too few nodes.*down.*: 1"):
        executor.options(partition="main,a,b,big").plan(PlacementGroup([CPU] * 5, "STRICT_SPREAD"))


def test_other_partitions_serve_only_what_the_default_cannot_hold(executor):
    assert request(executor, [{"CPU": 100}])[0]["partition"] == "huge"
    assert partitions_in_turn(executor, PlacementGroup([CPU])) == ["main"]


def test_a_better_fit_never_overrides_the_order_of_partitions(executor):
    tiers = executor.options(partitions={"a": 0, "huge": 10, "b": 0})
    group = PlacementGroup([{"CPU": 8}])
    assert partitions_in_turn(tiers, group) == partitions_in_turn(tiers) == ["huge", "a,b"]


def test_a_tier_that_could_never_hold_the_work_is_passed_over(executor):
    tiers = executor.options(partitions={"a": 2, "b": 1, "big": 0})
    assert partitions_in_turn(tiers.options(timeout_min=61)) == ["b", "big"]
    assert partitions_in_turn(tiers.options(gpus_per_node=1)) == ["big"]
    assert "--partition=big" in tiers.options(gpus_per_node=1).script()
    with pytest.raises(ImpossibleError, match=r"(?s)99 CPU.*a is left out: its time limit"):
        tiers.options(cpus_per_task=99, timeout_min=61).submit(abs, 1)


def test_a_failure_that_the_folder_remembers_breaks_a_tie(executor, folder):
    equals, group = executor.options(partitions={"a": 0, "b": 0}), PlacementGroup([CPU])
    first = equals.plan(group).nodes[0].node_type.name
    (folder / ".jobkit").mkdir(parents=True)
    choices.write_failures(str(folder), {first: time.time()})
    plan = equals.plan(group)
    assert plan.rejected == {first: "it recently failed to start in time"}
    assert "--partition=b,a" in repr(plan)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"partitions": {"mian": 1}}, "no partition 'mian'; there are a, main"),
        ({"partitions": {"a": 1}, "partition": "b"}, "not both"),
        ({"partitions": ["a", "b"]}, "a whole number for each partition"),
        ({"start_within_min": 5}, "set partitions too"),
        ({"start_within_min": 0}, "above 0"),
    ],
)
def test_bad_parameters(executor, folder, parameters, message):
    with pytest.raises(ValueError, match=message):
        executor.options(**parameters).submit(abs, 1)
    assert not folder.exists()


def test_a_group_survives_being_stored():
    group = PlacementGroup(
        [{"CPU": 0.33, "memory": "1.5G"}, {"GPU": 2}],
        label_selectors=[{"gpu": "!in(a,b)", "site.org/x": "y"}, {}],
        topology={"node": "SPREAD", "rack": "STRICT_PACK"},
    )
    assert PlacementGroup(**group.arguments()) == pickle.loads(pickle.dumps(group)) == group


def test_debug_jobs_cannot_be_a_group(folder):
    with pytest.raises(ValueError, match="use cluster='local'"):
        jobkit.DebugExecutor(folder).submit_group(PlacementGroup([CPU]), [print])


def test_the_executors_memory_counts_where_no_bundle_names_any(executor):
    tiers = executor.options(partitions={"a": 10, "big": 0})
    assert request(tiers.options(mem_gb=8), [CPU])[0]["partition"] == "a"
    assert request(tiers.options(mem_gb=32), [CPU])[0]["partition"] == "big"
    with pytest.raises(ImpossibleError, match="short of mem_gb"):
        request(tiers.options(mem_gb=99), [CPU])
    assert request(tiers.options(mem_gb=99), [{"memory": "1G"}])[0]["partition"] == "a"


def test_slips_are_explained(executor):
    group = PlacementGroup([CPU])
    with pytest.raises(TypeError, match="expected a PlacementGroup"):
        jobkit.placement.plan([CPU], [])
    with pytest.raises(TypeError, match="expected node types"):
        jobkit.placement.plan(group, [CPU])
    with pytest.raises(TypeError, match="a list of callables"):
        executor.submit_group(group, print)
    with pytest.raises(ValueError, match="spelled 'memory'"):
        PlacementGroup([{"mem": "1G"}])
    with pytest.raises(ImpossibleError, match=r"feature_labels=\{'row': 'row\*'\}"):
        request(executor, [CPU], topology={"row": "STRICT_PACK"})


def test_the_request_says_what_the_script_asks_for(executor):
    sized = executor.options(mem_gb=4, timeout_min=30, mail_user="me", comment="two words")
    plan = sized.plan(PlacementGroup([{"CPU": 8}, CPU], "STRICT_SPREAD"))
    first, second = (set(shlex.split(own)) for own in plan.request.split(" : "))
    assert first & second >= {"--mem=4GB", "--time=30", "--comment=two words"}
    assert first - second == {"--cpus-per-task=8", "--mail-user=me"}
    assert plan._repr_html_().count("--mail-user=me") == 1


def with_limits(limits, *partitions):
    lines = [
        f"{line} {limits}" if line.split()[0].partition("=")[2] in partitions else line
        for line in PARTITIONS.splitlines()
    ]
    inventory._listings.return_value = [NODES, "\n".join(lines), CONFIG]


@pytest.mark.parametrize(
    ("limits", "parameters"),
    [
        ("MaxNodes=1", {"nodes": 2}),
        ("MinNodes=2", {}),
        ("MaxCPUsPerNode=2", {"cpus_per_task": 3}),
        ("MaxCPUsPerNode=2", {"ntasks": 3}),
        ("MaxMemPerNode=2000", {"mem": 2001}),
        ("MaxMemPerNode=2000", {"mem_per_cpu": 1001, "cpus_per_task": 2}),
    ],
)
def test_a_plain_job_is_never_left_where_a_limit_forbids_it(executor, limits, parameters):
    tiers = executor.options(partitions={"main": 1, "big": 0}, **parameters)
    assert partitions_in_turn(tiers) == ["main", "big"]
    with_limits(limits, "big")
    assert partitions_in_turn(tiers) == ["main"]


@pytest.mark.parametrize(
    ("parameters", "able"),
    [
        ({"gres": "nvme:5"}, ["big"]),
        ({"gres": "none"}, ["big", "a"]),
        ({"nodelist": "g1"}, ["big"]),
        ({"gpus_per_node": "v100:1"}, ["big"]),
    ],
)
def test_a_plain_job_falls_back_only_on_nodes_that_suit_it(executor, parameters, able):
    assert partitions_in_turn(executor.options(partitions={"big": 1, "a": 0}, **parameters)) == able


@pytest.mark.parametrize("asked", [{"gpus_per_node": "h100:1"}, {"gres": "gpu:h100:1"}])
def test_the_type_of_a_plain_jobs_gpu_counts(executor, asked):
    with pytest.raises(ImpossibleError, match="GPU type"):
        partitions_in_turn(executor.options(partitions={"big": 0}, **asked))


def test_a_group_keeps_within_its_partitions_limits(executor):
    big = executor.options(partition="big")
    with_limits("MaxCPUsPerNode=4", "big")
    assert request(big, [{"CPU": 4}] * 2)[0]["nodes"] == "2"
    with_limits("MaxNodes=1", "big")
    with pytest.raises(ImpossibleError, match="partition big has MaxNodes=1"):
        request(big, [CPU] * 2, "STRICT_SPREAD")
    both = executor.options(partition="main,big")
    assert request(both, [{"GPU": 1}] * 2, "STRICT_SPREAD")[0]["partition"] == "main"


@pytest.mark.parametrize(("limits", "memory"), [("", "1000MB"), ("DefMemPerNode=700", "700MB")])
def test_a_node_whose_bundles_name_no_memory_gets_the_sites_default(executor, limits, memory):
    with_limits(limits, "main")
    components = request(executor, [{"GPU": 1, "memory": "60G"}, {"CPU": 2}], "STRICT_SPREAD")
    assert [component["mem"] for component in components] == ["61440MB", memory]


@pytest.mark.parametrize(
    ("state", "is_usable"),
    [
        ("IDLE*", False),
        ("IDLE+NOT_RESPONDING", False),
        ("DOWN+CLOUD+POWERED_DOWN", False),
        ("IDLE~", True),
        ("ALLOCATED#", True),
        ("ALLOCATED+CLOUD+NOT_RESPONDING+POWERING_UP", True),
    ],
)
def test_the_states_of_old_and_new_slurm(state, is_usable):
    listing = f"NodeName=n CPUTot=8 CoreSpecCount=1 ThreadsPerCore=2 RealMemory=9 State={state}"
    (node,) = inventory.parse(listing, "", {}, USER).nodes
    assert (node.is_usable, node.resources.amount("CPU")) == (is_usable, 6)


def test_a_partition_is_open_to_a_child_account_exactly_where_slurm_says_so(own_slurm):
    cluster = own_slurm("AccountingStorageEnforce=associations", "EnforcePartLimits=ALL")
    for words in ("account lab", "account team parent=lab", "user root account=team"):
        cluster.run("sacctmgr", "-i", "add", *words.split())
    trial = ("sbatch", "--test-only", "--account=team", "--wrap=true")
    wait_until(lambda: cluster.attempt(*trial).returncode == 0)
    cluster.run("scontrol", "update", "PartitionName=main", "AllowAccounts=lab")
    is_refused = cluster.attempt(*trial).returncode != 0
    assert bool(inventory.read({"account": "team"}, "").closed["main"]) == is_refused
