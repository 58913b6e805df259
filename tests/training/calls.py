"""The `fn_args` of each call of user code. TFX reloads that module, so they are kept here."""

import collections

calls = collections.defaultdict(list)
