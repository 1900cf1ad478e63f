from cktune.hip.verify.case_files import CaseFiles
from cktune.solver import read_problem

A, B, C = (read_problem(f"gemm fp16 M={m} N=8 K=8") for m in (1, 2, 3))


def files_of(tmp_path, most_bytes):
    written = []

    def write(problem, folder):
        written.append(problem)
        (folder / "data").write_bytes(bytes(100))

    return CaseFiles(tmp_path, write, most_bytes), written


def test_the_data_that_was_used_longest_ago_makes_room_and_comes_back(tmp_path):
    files, written = files_of(tmp_path, 200)
    for problem in (A, B, A, C, A, B):
        with files.use(problem) as folder:
            assert (folder / "data").exists() and len(list(tmp_path.iterdir())) <= 2
    assert written == [A, B, C, B]


def test_data_that_is_in_use_stays(tmp_path):
    files, _ = files_of(tmp_path, 0)
    with files.use(A) as first, files.use(B) as second:
        assert first.exists() and second.exists()
    with files.use(C):
        assert not first.exists() and not second.exists()
