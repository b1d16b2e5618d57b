from setuptools import Extension, setup

import knn

setup(ext_modules=[Extension("align", ["align.c"], include_dirs=[knn.get_include()])])
