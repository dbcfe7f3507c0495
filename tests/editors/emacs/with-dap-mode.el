;;; dap-mode, through its commands.  -*- lexical-binding: t -*-
(require 'dap-mode)
(require 'dap-ui)
(dap-mode 1)

(defun console () (buffers-text " out\\*"))

(defun has-value (expression value)
  (when (dap--debug-session-active-frame (dap--cur-session))
    (let ((frame (gethash "id" (dap--debug-session-active-frame (dap--cur-session)))))
      (equal value (gethash "result" (dap-request (dap--cur-session) "evaluate"
                                                  :expression expression :frameId frame))))))

(defun ended () (not (dap--session-running (dap--cur-session))))

(visit "script.py" 3)
(dap-breakpoint-toggle)
(goto-char (point-min))
(dap-debug (append (cdr (assoc "CUDA: this file" dap-debug-template-configurations))
                   (list :args [21])))
(until (and (shows "script.py" 3) (has-value "count" "'21'") (said "Running with")))
(call-interactively #'dap-continue)
(until (and (shows "script.py" 4) (said "ValueError")))
(call-interactively #'dap-continue)
(until (ended))

(dap-debug (list :type "dap-cuda" :request "attach" :name "dump"
                 :coreFile (given :dump) :cwd default-directory))
(until (and (has-value "id" "305") (said "tried to write 4 bytes at 0x10")))
(dap-request (dap--cur-session) "evaluate" :expression "cuda block 0,1 thread 3,2,1")
(until (and (shows "grid.cu" (given :park)) (has-value "id" "252")))
(call-interactively #'dap-disconnect)
(until (ended))
