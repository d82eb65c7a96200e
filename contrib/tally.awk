# For contrib/check: turns one test's .trs and .log files into a line per case. A GoogleTest program has many cases and
# a script is one. The output that explains a failure goes to stderr.

function report(verdict, name, reason) {
  print verdict, variant, name (reason == "" ? "" : ": " reason)
  if (verdict == "FAIL") failures++
}

# Shows the last lines that the current case, or the script, wrote.
function show_output(  i) {
  for (i = (lines > 80 ? lines - 79 : 1); i <= lines; i++) print "  | " output[i] > "/dev/stderr"
}

# The name in a line such as "[       OK ] Suite.Case (3 ms)".
function case_name(  name) {
  name = substr($0, match($0, /\[( RUN      |       OK |  FAILED  |  SKIPPED )\] /) + RLENGTH)
  sub(/,? .*/, "", name)
  return name
}

FILENAME ~ /\.trs$/ { if ($1 == ":test-result:") result = $2; next }

/^\[==========\]/ { is_gtest = 1 }
/\[ RUN      \] / { running = case_name(); cases++; lines = 0; reason = "" }
# Automake appends this line itself.
/^(PASS|FAIL|SKIP|ERROR) .*\(exit status: [0-9]+\)$/ { status = $NF + 0; next }
{ output[++lines] = $0 }

output[lines - 1] ~ /: Skipped$/ { reason = $0 }
# A report from a forked child does not reach the exit status if the test kills that child.
/== valgrind-error|(ERROR|WARNING): [A-Za-z]+Sanitizer|: runtime error: / {
  if (checker == "") checker = running == "" ? "outside any case" : "in " running
  excerpt = checkers++ < 3 ? 30 : 0
}
excerpt-- > 0 { print "  | " $0 > "/dev/stderr" }

running != "" && /\[(       OK |  FAILED  |  SKIPPED )\] .*\([0-9]+ ms\)$/ && case_name() == running {
  if (/\[  FAILED  \]/) { show_output(); report("FAIL", running, "see " logfile) }
  else if (/\[  SKIPPED \]/) report("SKIP", running, reason)
  else report("PASS", running)
  running = ""
}

END {
  name = logfile
  sub(/^build\/[^\/]*\//, "", name)
  sub(/\.log$/, "", name)
  if (running != "") { show_output(); report("FAIL", running, "crashed or timed out (exit status " status "); see " logfile) }
  else if (checker != "") report("FAIL", name, "a memory or thread error was reported " checker "; see " logfile)
  else if (result == "SKIP") report("SKIP", name, output[lines])
  else if (result != "PASS" && !failures) { show_output(); report("FAIL", name, "exit status " status "; see " logfile) }
  else if (!is_gtest) report("PASS", name)
  else if (!cases && ENVIRON["GTEST_FILTER"] == "") report("FAIL", name, "it has no test cases")
}
