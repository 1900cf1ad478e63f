"""A code object's machine code, for the benchmarks and tests that compare two builds."""

from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


def machine_code(path: Path) -> dict[str, bytes]:
    """The code of each function, by its mangled name."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        text, symbols = map(elf.get_section_by_name, (".text", ".symtab"))
        assert text and isinstance(symbols, SymbolTableSection)
        return {
            symbol.name: text.data()[symbol["st_value"] - text["sh_addr"] :][: symbol["st_size"]]
            for symbol in symbols.iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
        }
