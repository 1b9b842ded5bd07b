# What gdb does before the user's own commands. Each name in braces stands for a path.

# A `monitor` command may replay a long stretch before it answers.
set remotetimeout 3600

# With a 32-bit program loaded, gdb would cut the kernel's addresses short.
set remoteaddresssize 64

# gdb warns if it connects without an executable, so it is lent an empty one.
exec-file {empty}
pipe target remote {socket} | cat > /dev/null
exec-file

# With this, gdb always says which thread a step is for.
set scheduler-locking step

# After each `monitor` command, linger has written what gdb must do to catch up.
define hookpost-monitor
  source {update}
end

# The process may have mapped other code, or the stop may be in the kernel.
define hook-stop
  monitor symbols
end

define tags
  eval "monitor tags %#lx %lu", &($arg0), sizeof($arg0)
end
document tags
Show which bytes of the secret a variable holds.
Usage: tags VARIABLE
end

monitor symbols
frame
