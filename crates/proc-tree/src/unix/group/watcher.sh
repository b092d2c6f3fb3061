# Waits for the end of stdin, which is the end of the host, and then kills the host's trees.
#
# $1 is the prefix of the host's markers, and $2 the flags for `ps`, or empty if its ids mean
# nothing here. Each line of stdin that ends with a full stop replaces the last. Its words are:
#
#   -GROUP    a process group whose leader the host has not reaped
#   @SECONDS  when the processes that follow were last seen
#   PID       a member of a tree

trap '' HUP INT TERM
unset SCRIPT
set -f
report=
while read -r line; do
    case $line in *.) report=${line%.} ;; esac
done

# Prints the members that are not in $paused yet, each after the one that it was found by.
find_more() {
    now=$(date +%s)
    ps "$2" -o pid= -o ppid= -o pgid= -o etime= -o command= |
        awk -v prefix="$1" -v report="$report" -v paused="$paused" -v now="$now" '
        # An age is written as [[DAYS-]HOURS:]MINUTES:SECONDS.
        function seconds(age,    part, n) {
            n = split(age, part, /[-:]/)
            return part[n] + 60 * part[n - 1] + 3600 * part[n - 2] + 86400 * part[n - 3]
        }
        function take(pid) {
            member[pid] = 1
            if (!(pid in done)) print pid
        }
        BEGIN {
            count = split(report, word, " ")
            for (i = 1; i <= count; i++) {
                if (word[i] ~ /^@/) time = substr(word[i], 2)
                else if (word[i] ~ /^-/) held[substr(word[i], 2)] = 1
                else seen[word[i]] = time
            }
            count = split(paused, word, " ")
            for (i = 1; i <= count; i++) done[word[i]] = 1
            marker = " " prefix "[0-9]+=1( |$)"
        }
        $1 ~ /^[0-9]+$/ && $1 > 1 && $4 ~ /^[-0-9]+:[:0-9]+$/ {
            parent[$1] = $2
            group[$1] = $3
            # A process that began after its id was seen is another. Both times are rounded.
            same = ($1 in seen) && now > 0 && now - seconds($4) <= seen[$1] + 1
            if (same || ($1 in done) || ($3 in held) || $0 ~ marker) take($1)
        }
        END {
            do {
                grew = 0
                for (pid in parent) {
                    if (!(pid in member) && ((parent[pid] in member) || (group[pid] in member))) {
                        take(pid)
                        grew = 1
                    }
                }
            } while (grew)
        }'
}

# Paused, a process can neither start another nor orphan one. Two looks in a row must find nothing
# new, since one can miss a process that is being started.
paused=
rounds=0
quiet=0
while [ -n "$2" ] && [ $quiet -lt 2 ] && [ $rounds -lt 16 ]; do
    rounds=$((rounds + 1))
    quiet=$((quiet + 1))
    for pid in $(find_more "$1" "$2"); do
        kill -s STOP "$pid"
        paused="$pid $paused"
        quiet=0
    done
done
for pid in $paused; do
    kill -s KILL "$pid"
done

# Without `ps` or `awk`, the groups are all that is known.
if [ -z "$paused" ]; then
    for word in $report; do
        case $word in -*) kill -s KILL -- "$word" ;; esac
    done
fi
