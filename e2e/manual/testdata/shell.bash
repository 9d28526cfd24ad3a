#!/usr/bin/env bash
# Comes before each block of commands. PATH has only what is safe to run here, and these functions keep the
# commands to the test's own demo and database. A failure goes to $FAILURES, also from within $(...) or a pipe.

# Exit code 3 is an answer: the demo need not have the QPs that a page's reader has.
attempt() {
	command "$@"
	local code=$?
	if ((code != 0 && code != 3)); then
		echo "exit $code from: $*" >>"$FAILURES"
	fi
	return $code
}

qpacer() {
	case "$* " in
	*" --server "*) check_flags "$@" ;;
	"sim "*"--listen 127.0.0.1:0 "*)
		echo $BASHPID >"$FAILURES.simulator"
		exec qpacer "$@"
		;;
	"get qps sim-"*) # a reader would give the simulator a moment
		until command qpacer "$@"; do sleep 0.2; done
		;;
	"health $QPACER_SERVER/"*) attempt qpacer "$@" ;;
	serve\ * | sim\ * | demo\ * | agent\ * | run\ * | doctor\ * | health\ *) check_flags "$@" ;;
	*) attempt qpacer "$@" ;;
	esac
}

# check_flags is for a command that runs until it is stopped, or needs a real host or another server.
check_flags() { attempt qpacer "$1" --help "${@:2}" >/dev/null; }

finish() {
	if [[ -e $FAILURES.simulator ]]; then
		kill "$(<"$FAILURES.simulator")"
	fi
	wait
}

# Status 422 is an answer too: the plan refuses the write.
curl() {
	if [[ " $* " == *" $QPACER_SERVER/"* || " $* " == *" $SIMULATOR/"* ]]; then
		local output
		output=$(attempt curl --silent --show-error --write-out '\n%{http_code}' "$@")
		if [[ ! $output =~ (2..|422)$ ]]; then
			echo "curl $* gave: $output" >>"$FAILURES"
		fi
	fi
}

ssh() { printf '%s\n' "$(<hosts/gpu-7.txt)"; }

on_own_database() {
	if [[ " $* " == *" --dbname $OWN_DATABASE "* ]]; then
		attempt "$@"
	fi
}

pg_dump() { on_own_database pg_dump "$@"; }
pg_restore() { on_own_database pg_restore "$@"; }

# A token that is made for a new server must be the demo's.
openssl() {
	if [[ $1 == rand ]]; then
		echo "$QPACER_TOKEN"
	else
		attempt openssl "$@"
	fi
}

# There is no cluster, but a secret must not come out empty.
kubectl() {
	if [[ " $* " =~ --from-literal=[a-z-]+=\  ]]; then
		echo "an empty secret in: kubectl $*" >>"$FAILURES"
	fi
}

# Other programs are not run. If one is to start qpacer, as sudo and srun are, that part is.
command_not_found_handle() {
	while shift; do
		if [[ $1 =~ ^qpacer$ && $2 =~ ^(serve|agent|run|doctor)$ ]]; then
			"$@"
			return
		fi
	done
	return 0
}
