;;; What the scenarios share.  The test sets `given'.  -*- lexical-binding: t -*-
(defvar given)

(defun given (key) (plist-get given key))

(defmacro until (condition)
  `(let ((deadline (+ (float-time) 60)))
     (while (not ,condition)
       (when (> (float-time) deadline)
         (error "Never came true: %S\n%s" ',condition (console)))
       (accept-process-output nil 0.02))))

(defun buffers-text (pattern)
  (mapconcat (lambda (buffer)
               (if (string-match-p pattern (buffer-name buffer))
                   (with-current-buffer buffer (buffer-substring-no-properties 1 (point-max)))
                 ""))
             (buffer-list)))

(defun said (text) (string-search text (console)))

(defun visit (file line)
  (find-file file)
  (goto-char (point-min))
  (forward-line (1- line)))

(defun shows (file line)
  "Whether a window has its point on that line."
  (when-let* ((buffer (find-buffer-visiting file))
              (window (get-buffer-window buffer)))
    (with-current-buffer buffer (= line (line-number-at-pos (window-point window))))))
