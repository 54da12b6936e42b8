// Fails on purpose, for the fault extension.

TN_KERNEL(fault, kThreads) { __trap(); }
