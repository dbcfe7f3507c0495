;;; dape, through its commands.  -*- lexical-binding: t -*-
(require 'dape)
(setq dape-request-timeout 60)

(defun console () (buffers-text "dape-repl"))

(defun start (&rest options) (dape (dape--config-eval 'dap-cuda options)))

(defun type (text)
  (with-current-buffer "*dape-repl*"
    (goto-char (point-max))
    (insert text)
    (comint-send-input)))

(defun has-local (name value)
  (string-match-p (format "\\b%s +%s\\b" name value) (buffers-text "dape-info Scope")))

(defun ended () (null (dape--live-connections)))

(defun kill-cuda-gdb ()
  (let ((adapter (process-id (jsonrpc--process (dape--live-connection 'parent)))))
    (dolist (pid (list-system-processes))
      (let-alist (process-attributes pid)
        (when (and (eql .ppid adapter) (string-search "--interpreter=mi3" .args))
          (signal-process pid 'KILL))))))

(visit "script.py" 3)
(dape-breakpoint-toggle)
(goto-char (point-min))
(start :args [21] :env nil)
(until (and (shows "script.py" 3) (has-local "count" "'21")))
(call-interactively #'dape-continue)
(until (and (shows "script.py" 4) (said "ValueError")))
(call-interactively #'dape-kill)
(until (ended))

(start :request "attach" :program nil :coreFile (given :dump))
(until (and (has-local "id" 305) (said "tried to write 4 bytes at 0x10")))
(type "cuda block 0,1 thread 3,2,1")
(until (and (shows "grid.cu" (given :park)) (has-local "id" 252)))
(kill-cuda-gdb)
(until (and (ended) (said "cuda-gdb was killed by signal 9")))

;; This fails in configurationDone, whose refusal dape does not show.
(start :program "script.py" :preRunCommands ["nonsense"])
(until (and (ended) (said "\"preRunCommands\" failed")))
