from tests.windows.conftest import ROOT, USER, windows_name

# The longest path inside torch's wheel, and the longest that Windows allows.
TORCH_PATH, LONGEST_PATH = 167, 259


def test_qgis_s_own_python_is_refused_but_can_fetch_another(as_qgis):
    message, details = as_qgis("install_with_no_other_python", ROOT / ".windows/wheels")
    assert "No Python here can run the engine" in message and "OSGeo4W" in details and "DLL load failed" in details
    assert as_qgis("load_ssl_in_qgis_s_python") == [0, 1]


def test_with_osgeo4w_s_variables_it_installs_an_engine_that_maps(installed):
    words, program = installed
    environment = USER / "AppData/Local/crackgis/engine-a"
    assert words.startswith("The engine is ready") and program == windows_name(environment / "Scripts/crackgis.exe")
    assert not (environment / "Lib/site-packages/torch").exists()
    assert len(windows_name(environment / "Lib/site-packages/x")) - 1 + TORCH_PATH <= LONGEST_PATH
