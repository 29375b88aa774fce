import re
from pathlib import Path

CORE = Path(__file__).parents[2] / "cpp"
OF_THE_SYSTEM = re.compile(
    r"#\s*include <(?:(?:unistd|fcntl|signal|pthread|sched|(?:sys|asm|linux)/\w+)\.h|csignal)>"
    r"|__builtin_cpu_\w+"
)


def test_only_the_os_folder_talks_to_the_system():
    sources = [*CORE.rglob("*.cpp"), *CORE.rglob("*.h")]
    folders = {path.parent.name for path in sources if OF_THE_SYSTEM.search(path.read_text())}
    assert folders == {"os"}
