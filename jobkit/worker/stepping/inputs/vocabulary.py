"""What names say. A library's source is not read, so only these tell what its functions do."""

import re

WRITES = re.compile(r"save|dump|write|export|^to_?(file|csv|json|parquet|pickle|netcdf|hdf|zarr)")
REPORTS = re.compile(
    r"(^|_)(print|log|info|debug|warning|report|track|watch|upload|plot|imshow|scatter|hist)($|_)"
    r"|^(add|set)_(scalar|image|histogram|text|figure|graph|postfix|description)"
)
READS = re.compile(
    r"^(open|load|loadtxt|genfromtxt|fromfile|memmap|imread|File|from_pretrained|create_model)$"
    r"|^(read|load)_(?!state_dict)|Dataset$|Folder$"
)
# After one of these, the files that a value names are the function's own.
STAGES = re.compile(
    r"^(copy\w*|extractall|unpack_archive|\w*download\w*|urlretrieve|run|system|check_call)$"
)
LOOKS_FOR = re.compile(r"exists|is_?file")
CONVERTS = re.compile(r"^(int|float|ord|hash|crc32|getattr|get|make)$")
SETS_MODE = re.compile(r"^(train|eval|to|cpu|cuda|flush|close)$")
PASSES_ON = re.compile(r"^(list|tuple|iter|reversed|sorted|tqdm|track|islice)$")
COPIES = re.compile(r"^(vars|asdict|deepcopy|copy|to_container)$")
GATHERS = re.compile(r"^(dict|parse_args)$|(Namespace|Config|Args)$")  # unrelated settings
MEASURES = re.compile(  # its result is meant to differ, or to be overwritten
    r"^((time|perf_counter|process_time|monotonic)(_ns)?|now|time_left|cpu_count|empty(_like)?)$"
)

# Text that chooses the work, rather than naming its output.
WORK = re.compile(
    r"(?i)(^|_)(shard|task|arch|dataset|env|prompt|method|mode|kernel|algo\w*|variant|scene)(_id)?$"
)
# A variable or keyword that says where or how the work runs, which changes with the node.
CIRCUMSTANCE = re.compile(
    r"(?i)(^n?|_)(workers|jobs|threads|procs?|processes|cpus?|cores|device|gpu|port|addr|host"
    r"|hostname|scratch|tmp|tmpdir|cache|attempt|restarts)(_(id|dir|path|count))?$"
)
