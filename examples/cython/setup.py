from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import knn

extension = Extension("outliers", ["outliers.pyx"], include_dirs=[knn.get_include()])
# An editable install of knn is not on sys.path, where Cython looks for knn/capi.pxd.
setup(ext_modules=cythonize(extension, include_path=[str(Path(knn.__file__).parents[1])]))
